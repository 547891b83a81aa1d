"""Turn the API's answers into a look. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import is_left_out
from lifecycles.builtin.retirement import Retirement, covering
from lifecycles.builtin.silences import Silence, Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Kind
from lifecycles.engine.selection import as_text
from lifecycles.verdicts.verdict import NO_ACTIVE, RETIRED
from phaseline.commands.shared.plain_text import tally
from phaseline.notify.sight import SILENT, Item, Sight, time_of
from phaseline.notify.troubles import CANNOT_SEE, PROBES, Look, Sighting, Trouble, key_of
from schemas.keys import lifecycle_name, stream_names
from schemas.times import SECOND

_MAX_TEXT = 1000  # of a cause, as it is stored


def _cause_key(item: Item | None) -> str:
    cause = item and item["caused_by"]
    return key_of(cause["rule"], cause["id"], cause["key"]) if cause else ""


def _is_outage(interval: Item) -> bool:
    """What is deleted or retired is not ready either, but that is no trouble."""
    return interval["status"] == "failed" and not interval["reason"].startswith((NO_ACTIVE, RETIRED))


@dataclass(frozen=True)
class Answers:
    """The items of each route, as of `time`."""

    catalog: Catalog
    time: int
    findings: Sequence[Item] = ()
    verdicts: Sequence[Item] = ()  # those that fail
    intervals: Sequence[Item] = ()  # of failed verdicts, since the last look if that was long ago
    sources: Sequence[Item] = ()
    silences: Sequence[Item] = ()
    retirements: Sequence[Item] = ()
    refolds: Sequence[Item] = ()
    causes: Sequence[Item] = ()  # at least of the subjects of `verdicts`

    def look(self) -> Look:
        found = [*self._outages(), *map(self._finding, self.findings), *map(self._verdict, self.verdicts)]
        found += self._blind_spots()
        silencer = Silencer(Silence(each["id"], each["match"], "", 0, 0) for each in self.silences)
        retirements = {each["entity"]: Retirement(time_of(each, "since")) for each in self.retirements}

        def is_silenced(trouble: Trouble) -> bool:
            rule = {} if trouble.rule in PROBES else {"rule": trouble.rule}
            facts = {**trouble.names, "kind": trouble.kind, "id": trouble.id, **rule}
            return bool(trouble.id and silencer.covering(facts))

        return Look(
            self.time,
            {each.trouble.key: each for each in found},
            is_hidden=lambda trouble: self._sight.is_refolding(trouble.id) or self._sight.is_out_of_sight(trouble.id),
            is_silenced=is_silenced,
            is_retired=lambda trouble: bool(covering(retirements, trouble.id, trouble.since)),
            catalog=self.catalog,
        )

    @cached_property
    def _sight(self) -> Sight:
        return Sight(self.catalog, self.time, self.findings, self.sources, self.refolds)

    @cached_property
    def _held_back(self) -> dict[str, int]:
        """By source, the latest failure that cannot be told for want of it. That makes even an old silence news."""
        unknown = sorted((self._stirred(each), each["id"]) for each in self.verdicts if each["status"] == "unknown")
        return {source["id"]: stirred for stirred, subject in unknown for source in self._sight.watchers(subject)}

    def _own_names(self, entity_id: str) -> list[str]:
        stream = self.catalog.stream_of(entity_id) or entity_id
        return [*stream_names(stream), *stream_names(entity_id.removeprefix(stream))[1:]]

    def _kind_of(self, item: Item) -> Kind | None:
        """None for what is no entity, even if another lifecycle has a kind of that name."""
        lifecycle, kind = self.catalog.kinds.get(item["kind"], (None, None))
        return kind if lifecycle and lifecycle.name == lifecycle_name(item["id"]) else None

    def _trouble(self, item: Item, rule: str, cause: str, since: int, raised: int = 0, part: str = "") -> Trouble:
        names = {name: as_text(item[name]) for name in sorted(self.catalog.naming.every_name & item.keys())}
        if kind := self._kind_of(item):
            names |= {name: names[field] for name, field in kind.synonyms.items() if field in names}
            names |= {name: "/".join(names[each] for each in parts) for name, parts in kind.compounds.items()}
        called = [names.get(name) for name in kind.called_by] if kind else []
        thing = f"{item['kind']} {'/'.join(filter(None, called or self._own_names(item['id'])))}"
        return Trouble(rule, item["id"], thing, cause[:_MAX_TEXT], since, raised or since, item["kind"], names, part)

    def _finding(self, item: Item) -> Sighting:
        evidence, raised = item["evidence"], time_of(item, "raised")
        said = item["message"] + (f"; it explains the trouble of {tally(item['explains'])}" if item["explains"] else "")
        trouble = self._trouble(item, item["rule"], said, time_of(item, "since"), raised, item["key"])
        if item["rule"] == SILENT and self._sight.blinds_us(item):
            cause = f"{trouble.cause}, so Phaseline cannot see what it reports on"
            trouble = replace(trouble, cause=cause, hides=self._sight.hidden_by(item))
        cited = [each["id"] for each in evidence["entities"]]
        if not self._kind_of(item):
            trouble = replace(trouble, page=next((each for each in cited if each != item["id"]), ""))
        # A finding about sight itself is judged up to the present.
        is_in_sight = time_of(evidence, "judged_at") >= self.time or not any(map(self._sight.is_out_of_sight, cited))
        stirred = max(
            raised, self._held_back.get(item["id"], 0), *(time_of(each, "since") for each in evidence["entities"])
        )
        is_fresh = is_in_sight and not any(map(self._sight.is_refolding, cited))
        route = zip(self.catalog.naming.routing, self.catalog.naming.route(item), strict=True)
        subject = {name: value for name, value in route if value}
        is_watched = self._sight.is_watched(item["id"], stirred)
        return Sighting(trouble, stirred, is_fresh, is_watched, cause=_cause_key(item), subject=subject)

    def _stirred(self, verdict: Item) -> int:
        if not (watchers := self._sight.watchers(verdict["id"])):
            return time_of(verdict, "last_heard")
        # The last word may be a heartbeat, which says only how late the failure can have begun.
        latest = time_of(verdict, "last_heard") + int(max(each["detail"]["ttl"] for each in watchers)) * SECOND
        return min(latest, max(time_of(each, "since") for each in (verdict, *verdict["failing"])))

    def _verdict(self, item: Item) -> Sighting:
        cause = f"It {PROBES[item['probe']]}: {item['message']}{self._culprit(item['failing'])}"
        trouble, stirred = self._trouble(item, item["probe"], cause, time_of(item, "since")), self._stirred(item)
        is_watched = self._sight.is_watched(item["id"], stirred)
        return Sighting(trouble, stirred, item["status"] == "failed", is_watched, cause=self._cause_of(item))

    @cached_property
    def _effects(self) -> dict[str, Item]:
        return {each["id"]: each for each in self.causes}

    @cached_property
    def _raised(self) -> dict[str, int]:
        return {each["key"]: time_of(each, "raised") for each in self.findings}

    def _cause_of(self, verdict: Item) -> str:
        """If a subject ceases to be live after its own finding was raised, things have got worse, and that is news."""
        if not (effect := self._effects.get(verdict["id"])):
            return ""
        cause = effect["caused_by"]
        is_worse = verdict["probe"] == "livez" and time_of(verdict, "since") > self._raised.get(cause["key"], self.time)
        return "" if is_worse and cause["id"] == verdict["id"] else _cause_key(effect)

    def _culprit(self, members: Sequence[Item]) -> str:
        """The first failing member that has an error, or else the first."""

        def error_of(member: Item) -> str | None:
            _, kind = self.catalog.kinds.get(member["kind"], (None, None))  # It may have been declared just now.
            return next(filter(None, kind.errors(member, member["detail"])), None) if kind else None

        if not (one := next(filter(error_of, members), members[0] if members else None)):
            return ""
        return ": ".join(filter(None, [f". One {one['kind']} is {one['state']}", one["reason"], error_of(one)]))

    def _outages(self) -> list[Sighting]:
        """The unbroken runs of failed intervals that have ended. The longest come last."""
        runs: list[Item] = []
        starts, ends = itemgetter("id", "probe", "start"), itemgetter("id", "probe", "end")
        for each in sorted(filter(_is_outage, self.intervals), key=starts):
            if runs and ends(runs[-1]) == starts(each):
                runs[-1]["end"] = each["end"]
            else:
                runs.append(dict(each))
        outages = []
        for run in sorted(runs, key=lambda run: time_of(run, "end") - time_of(run, "start")):
            end, judge = time_of(run, "end"), self.catalog.judges.get(run["kind"])
            if 0 < end < self.time and not (judge and judge.may_be_routine(run["probe"], end - time_of(run, "start"))):
                cause = f"It {PROBES[run['probe']]}: {run['reason']}"
                outages.append(Sighting(self._trouble(run, run["probe"], cause, time_of(run, "start")), end, ended=end))
        return outages

    def _blind_spots(self) -> Iterator[Sighting]:
        """Those that no finding reports."""
        for source in (each for sources in self._sight.by_subject.values() for each in sources):
            if is_left_out(self.catalog.lifecycles.values(), source, source["detail"]["last_reached"]):
                continue
            if (
                source["state"] != "reachable"
                and self._sight.blinds_us(source)
                and not self._sight.is_lost_whole(source)
            ):
                why = source["detail"]["message"] or "it is unreachable"
                item = source | self.catalog.naming.owner(source["topic"], source["subject"])
                cause, since = f"Phaseline cannot see {source['subject']}: {why}", time_of(source, "since")
                trouble = replace(self._trouble(item, CANNOT_SEE, cause, since), hides=self._sight.hidden_by(source))
                # While it goes on saying so, it is no history.
                yield Sighting(trouble, time_of(source["detail"], "last_heard"))
        for name in (each["lifecycle"] for each in self.refolds if each["outdated"]):
            cause = f"Phaseline cannot see: the {name} rules have changed, and its streams are being folded again"
            yield Sighting(Trouble(CANNOT_SEE, "", "Phaseline", cause, self.time, self.time, part=name), self.time)
