"""Turn the API's answers into a look. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import SOURCE, is_left_out, subjects_for
from lifecycles.builtin.retirement import Retirement, covering
from lifecycles.builtin.silences import Silence, Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Kind
from lifecycles.findings.names import as_text
from lifecycles.verdicts.verdict import NO_ACTIVE, RETIRED
from phaseline.commands.shared.plain_text import tally
from phaseline.notify.troubles import CANNOT_SEE, PROBES, Look, Sighting, Trouble, key_of
from schemas.keys import lifecycle_name, stream_names
from schemas.times import SECOND, parse_time

Item = dict[str, Any]
_SILENT = "silent_source"
_MAX_TEXT = 1000  # of a cause, as it is stored


def _time(item: Item, name: str) -> int:
    return parse_time(item[name]) if item.get(name) else 0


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
        retirements = {each["entity"]: Retirement(_time(each, "since")) for each in self.retirements}

        def is_silenced(trouble: Trouble) -> bool:
            rule = {} if trouble.rule in PROBES else {"rule": trouble.rule}
            facts = {**trouble.names, "kind": trouble.kind, "id": trouble.id, **rule}
            return bool(trouble.id and silencer.covering(facts))

        return Look(
            self.time,
            {each.trouble.key: each for each in found},
            is_hidden=lambda trouble: self._is_refolding(trouble.id) or self._is_out_of_sight(trouble.id),
            is_silenced=is_silenced,
            is_retired=lambda trouble: bool(covering(retirements, trouble.id, trouble.since)),
            catalog=self.catalog,
        )

    @cached_property
    def _sources(self) -> dict[tuple[str | None, str], list[Item]]:
        by_subject = defaultdict[tuple[str | None, str], list[Item]](list)
        for source in self.sources:
            if not source["retired"]:
                by_subject[source["topic"], source["subject"]].append(source)
        return by_subject

    @cached_property
    def _silent(self) -> set[str]:
        """Sources, and entities whose own reports stand in for heartbeats."""
        return {each["id"] for each in self.findings if each["rule"] == _SILENT}

    def _watchers(self, entity_id: str) -> list[Item]:
        if not (lifecycle := self.catalog.lifecycles.get(lifecycle_name(entity_id))):
            return []
        subjects = subjects_for(lifecycle, stream_names(entity_id)[0])
        return next(filter(None, (self._sources.get((lifecycle.topic, each)) for each in subjects)), [])

    def _is_speaking(self, source: Item) -> bool:
        return bool(self.time <= _time(source["detail"], "last_heard") + source["detail"]["ttl"] * SECOND)

    def _are_out_of_touch(self, sources: Sequence[Item]) -> bool:
        return bool(sources) and not any(each["state"] == "reachable" and self._is_speaking(each) for each in sources)

    def _is_out_of_sight(self, entity_id: str) -> bool:
        return entity_id in self._silent or self._are_out_of_touch(self._watchers(entity_id))

    def _is_refolding(self, entity_id: str) -> bool:
        return any(each["lifecycle"] == lifecycle_name(entity_id) for each in self.refolds)

    def _is_watched(self, entity_id: str, stirred: int) -> bool:
        """A source that came later says nothing for what was only imported."""
        return any(self._is_speaking(each) and _time(each, "opened") <= stirred for each in self._watchers(entity_id))

    @cached_property
    def _held_back(self) -> dict[str, int]:
        """By source, the latest failure that cannot be told for want of it. That makes even an old silence news."""
        unknown = sorted((self._stirred(each), each["id"]) for each in self.verdicts if each["status"] == "unknown")
        return {source["id"]: stirred for stirred, subject in unknown for source in self._watchers(subject)}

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
        evidence, raised = item["evidence"], _time(item, "raised")
        said = item["message"] + (f"; it explains the trouble of {tally(item['explains'])}" if item["explains"] else "")
        trouble = self._trouble(item, item["rule"], said, _time(item, "since"), raised, item["key"])
        if item["rule"] == _SILENT and self._blinds_us(item):
            cause = f"{trouble.cause}, so Phaseline cannot see what it reports on"
            trouble = replace(trouble, cause=cause, hides=self._hidden_by(item))
        cited = [each["id"] for each in evidence["entities"]]
        if not self._kind_of(item):
            trouble = replace(trouble, page=next((each for each in cited if each != item["id"]), ""))
        # A finding about sight itself is judged up to the present.
        is_in_sight = _time(evidence, "judged_at") >= self.time or not any(map(self._is_out_of_sight, cited))
        stirred = max(
            raised, self._held_back.get(item["id"], 0), *(_time(each, "since") for each in evidence["entities"])
        )
        is_fresh = is_in_sight and not any(map(self._is_refolding, cited))
        route = zip(self.catalog.naming.routing, self.catalog.naming.route(item), strict=True)
        subject = {name: value for name, value in route if value}
        is_watched = self._is_watched(item["id"], stirred)
        return Sighting(trouble, stirred, is_fresh, is_watched, cause=_cause_key(item), subject=subject)

    def _hidden_by(self, item: Item) -> str:
        """The topic that it reports on, or the lifecycle if that is declared, since those all share one topic."""
        if item["kind"] != SOURCE.name:
            return self.catalog.lifecycle_of(item["id"]).topic or ""
        lifecycle = self.catalog.naming.spoken_for(item["topic"], item["subject"])
        return lifecycle.name if lifecycle and lifecycle.name in self.catalog.declarations else str(item["topic"])

    def _blinds_us(self, item: Item) -> bool:
        """Whether no other source stands in for this one."""
        return item["kind"] != SOURCE.name or self._are_out_of_touch(self._sources[item["topic"], item["subject"]])

    def _stirred(self, verdict: Item) -> int:
        if not (watchers := self._watchers(verdict["id"])):
            return _time(verdict, "last_heard")
        # The last word may be a heartbeat, which says only how late the failure can have begun.
        latest = _time(verdict, "last_heard") + int(max(each["detail"]["ttl"] for each in watchers)) * SECOND
        return min(latest, max(_time(each, "since") for each in (verdict, *verdict["failing"])))

    def _verdict(self, item: Item) -> Sighting:
        cause = f"It {PROBES[item['probe']]}: {item['message']}{self._culprit(item['failing'])}"
        trouble, stirred = self._trouble(item, item["probe"], cause, _time(item, "since")), self._stirred(item)
        is_watched = self._is_watched(item["id"], stirred)
        return Sighting(trouble, stirred, item["status"] == "failed", is_watched, cause=self._cause_of(item))

    @cached_property
    def _effects(self) -> dict[str, Item]:
        return {each["id"]: each for each in self.causes}

    @cached_property
    def _raised(self) -> dict[str, int]:
        return {each["key"]: _time(each, "raised") for each in self.findings}

    def _cause_of(self, verdict: Item) -> str:
        """If a subject ceases to be live after its own finding was raised, things have got worse, and that is news."""
        if not (effect := self._effects.get(verdict["id"])):
            return ""
        cause = effect["caused_by"]
        is_worse = verdict["probe"] == "livez" and _time(verdict, "since") > self._raised.get(cause["key"], self.time)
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
        for run in sorted(runs, key=lambda run: _time(run, "end") - _time(run, "start")):
            end, judge = _time(run, "end"), self.catalog.judges.get(run["kind"])
            if 0 < end < self.time and not (judge and judge.may_be_routine(run["probe"], end - _time(run, "start"))):
                cause = f"It {PROBES[run['probe']]}: {run['reason']}"
                outages.append(Sighting(self._trouble(run, run["probe"], cause, _time(run, "start")), end, ended=end))
        return outages

    def _is_lost_whole(self, source: Item) -> bool:
        """Whether it speaks for a part of a system, and the same collector cannot reach the system itself either."""
        lifecycle = self.catalog.naming.spoken_for(source["topic"], source["subject"])
        whole = source["subject"].removeprefix(lifecycle.subject_prefix if lifecycle else "")
        others = self._sources.get((source["topic"], whole), []) if whole != source["subject"] else []
        return any(each["source"] == source["source"] for each in others) and all(
            each["state"] != "reachable" for each in others
        )

    def _blind_spots(self) -> Iterator[Sighting]:
        """Those that no finding reports."""
        for source in (each for sources in self._sources.values() for each in sources):
            if is_left_out(self.catalog.lifecycles.values(), source, source["detail"]["last_reached"]):
                continue
            if source["state"] != "reachable" and self._blinds_us(source) and not self._is_lost_whole(source):
                why = source["detail"]["message"] or "it is unreachable"
                item = source | self.catalog.naming.owner(source["topic"], source["subject"])
                cause, since = f"Phaseline cannot see {source['subject']}: {why}", _time(source, "since")
                trouble = replace(self._trouble(item, CANNOT_SEE, cause, since), hides=self._hidden_by(source))
                # While it goes on saying so, it is no history.
                yield Sighting(trouble, _time(source["detail"], "last_heard"))
        for name in (each["lifecycle"] for each in self.refolds if each["outdated"]):
            cause = f"Phaseline cannot see: the {name} rules have changed, and its streams are being folded again"
            yield Sighting(Trouble(CANNOT_SEE, "", "Phaseline", cause, self.time, self.time, part=name), self.time)
