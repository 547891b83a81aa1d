"""Every sign that something is wrong: findings, failed readiness, and states that are bad in themselves."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from lifecycles.builtin.heartbeats import SOURCE
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Finding
from lifecycles.verdicts.verdict import Verdict

Basis = Literal["finding", "not_ready", "state"]
Severity = Literal["bad", "warning"]


class Unready(NamedTuple):
    verdict: Verdict
    since: int
    is_out_of_reach: bool  # so its members may well be sound


class Sign(NamedTuple):
    basis: Basis
    name: str  # a rule, a verdict's reason, or a state or what stands for one
    entity: Entity
    since: int
    tone: Severity
    finding: Finding | None = None
    verdict: Verdict | None = None

    def in_words(self, facts: Facts) -> tuple[str, str]:
        """What is wrong, and what more is known of why."""
        if self.finding:
            return self.finding.message, ""
        entity, thing = self.entity, facts.described(self.entity)
        if self.verdict:
            members = (facts.get(each) for each in self.verdict.failing if each != entity.id)
            culprit = next(filter(None, members), None)
            one = culprit and _joined(f". One is {culprit.state}", culprit.reason, _error(facts, culprit))
            return f"{thing} is not ready", self.verdict.message + (one or "")
        if self.name != entity.state:
            return _joined(thing, self.name), _joined(_error(facts, entity))
        if entity.kind == SOURCE.name:
            watcher = entity.fields["source"] and f" from {entity.fields['source']}"
            return f"{entity.fields['subject']} is {entity.state}{watcher}", _joined(_error(facts, entity))
        return f"{thing} is {entity.state}", _joined(entity.reason, _error(facts, entity))


def _error(facts: Facts, entity: Entity) -> str | None:
    return next(filter(None, facts.kinds[entity.kind].errors(entity.fields, entity.detail)), None)


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))


def _member_kinds(catalog: Catalog) -> dict[str, str]:
    """By the kind of a whole, whose state only sums up its members', their kind."""
    pairs = [(name, each.member_kind) for name, each in catalog.declarations.items()]
    pairs += [(name, each.terms.member_kind or each.terms.member) for name, each in catalog.judges.items()]
    return {whole: member for whole, member in pairs if whole != member}


def _of_states(catalog: Catalog, facts: Facts) -> Iterator[Sign]:
    wholes = _member_kinds(catalog)
    # A member's failure is only a warning in itself, since the verdict says whether it matters.
    counted = {member for whole, member in wholes.items() if whole in catalog.judges}
    for name, kind in facts.kinds.items():
        for entity in () if name in wholes else facts.needed_sources() if name == SOURCE.name else facts.all(name):
            tone = kind.tones.get(entity.state)
            if tone in ("bad", "warning") and not kind.is_settled(entity):
                is_bad = tone == "bad" and name not in counted
                yield Sign("state", entity.state, entity, entity.since, "bad" if is_bad else "warning")
            elif kind.ailment and not entity.closed and (ailment := kind.ailment(entity)):
                yield Sign("state", ailment[0], entity, ailment[1], "warning")


def signs(catalog: Catalog, facts: Facts, findings: Iterable[Finding], unready: Mapping[str, Unready]) -> list[Sign]:
    """Of one entity's signs, the one that says most comes first."""
    found = []
    for finding in findings:
        tone: Severity = "warning" if catalog.rules[finding.rule][0].is_about_events else "bad"
        found.append(Sign("finding", finding.rule, finding.suspicion.entity, finding.suspicion.since, tone, finding))
    for entity_id, (verdict, since, _) in unready.items():
        if entity := facts.get(entity_id):
            found.append(Sign("not_ready", verdict.reason, entity, since, "bad", verdict=verdict))
    return [*found, *_of_states(catalog, facts)]
