"""Run the rules, hold each suspicion against its grace and the age of its evidence, and say what explains it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from lifecycles.catalog import Catalog
from lifecycles.findings.causes import roots
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Cause, Causes, Enabled, Finding, Key, Limits


class Explanation(NamedTuple):
    cause: Cause
    finding: Finding | None  # None while the cause holds its effects back, and is not reported itself


class Assessment(NamedTuple):
    findings: list[Finding]  # in the order of their keys
    explained: dict[str, Explanation]  # by the id of each entity whose trouble has a known cause
    suggested: Causes  # all that could explain it, due or not


def _due(catalog: Catalog, facts: Facts, name: str, limits: Limits) -> Iterator[Finding]:
    """The oldest first."""
    suspicions = [each for part in catalog.rules[name] for each in part.suspects(facts, limits)]
    for suspicion in sorted(suspicions, key=attrgetter("since")):
        evidence = [suspicion.entity]
        if suspicion.others:
            evidence = list({each.id: each for each in (*evidence, *suspicion.others) if each}.values())
        bounds = [] if suspicion.is_about_sight else map(facts.seen_until, evidence)
        judged_at = min([suspicion.seen_until or facts.now, *bounds])
        if (raised := suspicion.due or suspicion.since + limits["grace"]) <= judged_at:
            yield Finding(name, suspicion, evidence, raised, judged_at)


def _count_effects(facts: Facts, causes: dict[str, Cause], found: dict[Key, Finding]) -> None:
    kinds = defaultdict[Key, Counter[str]](Counter)
    for entity_id, cause in causes.items():
        if cause.key in found and entity_id != cause.entity.id and (entity := facts.get(entity_id)):
            kinds[cause.key][entity.kind] += 1
    for key, counts in kinds.items():
        found[key] = replace(found[key], explains=dict(sorted(counts.items())))


def assess(catalog: Catalog, facts: Facts, enabled: Enabled, only: Collection[str] | None = None) -> Assessment:
    """With `only`, it has the findings of just those rules. Of several grounds for one finding, the oldest stands."""
    suggested = {
        entity_id: [each for each in causes if each.rule in enabled]
        for domain in catalog.domains
        if domain.causes
        for entity_id, causes in domain.causes(facts, enabled).items()
    }
    wanted = set(enabled if only is None else enabled.keys() & only)
    found: dict[Key, Finding] = {}
    for name in wanted | {each.rule for causes in suggested.values() for each in causes}:
        for finding in _due(catalog, facts, name, enabled[name]):
            found.setdefault(finding.key, finding)
    causes = roots(suggested, found)
    _count_effects(facts, causes, found)
    findings = []
    for key in sorted(key for key in found if key[0] in wanted):
        finding, cause = found[key], causes.get(key[1])
        if not cause or cause.key == key or not catalog.rules[finding.rule][0].may_be_effect:
            findings.append(finding)
        elif cause.key in found:
            findings.append(replace(finding, caused_by=found[cause.key]))
    explained = {each: Explanation(cause, found.get(cause.key)) for each, cause in causes.items()}
    return Assessment(findings, explained, suggested)
