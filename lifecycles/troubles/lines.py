"""Fold the signs of trouble under their causes, and many alike into one line."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from lifecycles.builtin.silences import Silencer
from lifecycles.catalog import Catalog
from lifecycles.findings.causes import roots
from lifecycles.findings.evaluation import Assessment
from lifecycles.findings.facts import Facts
from lifecycles.troubles.signs import Sign, Unready, signs

MOST_ALIKE = 3  # Beyond this, troubles of one sort share a line.


@dataclass
class Line:
    signs: list[Sign]  # the oldest first
    is_silenced: bool
    is_outage: bool = False  # something is not ready on its account
    explains: Counter[str] = field(default_factory=Counter)  # by kind, the other entities that it accounts for
    also: set[str] = field(default_factory=set)  # the rules of further findings on the same entities

    def rank(self) -> tuple[object, ...]:
        """The worst is the least."""
        first, reach = self.signs[0], len(self.signs) + self.explains.total()
        return self.is_silenced, first.tone != "bad", not self.is_outage, -reach, -first.since, first.entity.id


def _causes(
    facts: Facts, assessment: Assessment, unready: Mapping[str, Unready], troubled: Container[str]
) -> dict[str, str]:
    """By an entity's id, the id of another in trouble that accounts for it."""
    causes: dict[str, str] = {}
    for entity_id, (verdict, _, is_out_of_reach) in unready.items():
        causes |= dict.fromkeys(verdict.failing, entity_id)
        if is_out_of_reach and (entity := facts.get(entity_id)):
            causes[entity_id] = next((each.id for each in facts.watchers(entity) if each.id in troubled), entity_id)
    # What will explain some trouble once its grace is over does so here already.
    likely = {each.key for own in assessment.suggested.values() for each in own if each.entity.id in troubled}
    causes |= {entity_id: cause.entity.id for entity_id, cause in roots(assessment.suggested, likely).items()}
    causes |= {entity_id: why.cause.entity.id for entity_id, why in assessment.explained.items() if why.finding}
    return {effect: cause for effect, cause in causes.items() if effect != cause and cause in troubled}


def _root(causes: Mapping[str, str], entity_id: str) -> str:
    """Of entities that explain each other, one stands for all."""
    chain = [entity_id]
    while chain[-1] in causes:
        if (cause := causes[chain[-1]]) in chain:
            return min(chain[chain.index(cause) :])
        chain.append(cause)
    return chain[-1]


def _of_one_entity(own: Sequence[Line], is_explained: bool) -> Line:
    """A silenced finding covers the state that it is about, but no other finding, nor a verdict of its own."""
    heard = (line for line in own if line.signs[0].finding or (line.signs[0].verdict and not is_explained))
    first = next((line for line in heard if not line.is_silenced), own[0])
    first.also = {line.signs[0].name for line in own if line.signs[0].finding and not line.is_silenced}
    first.also.discard(first.signs[0].name)
    return first


def _with_effects(
    catalog: Catalog, facts: Facts, assessment: Assessment, unready: Mapping[str, Unready], silencer: Silencer
) -> list[Line]:
    # As in a routine rollout, which lacks a member for a while.
    excused = {each for each, why in assessment.explained.items() if why.cause.holds_back and not why.finding}
    by_entity, lines = defaultdict[str, list[Line]](list), list[Line]()
    for sign in signs(catalog, facts, assessment.findings, unready):
        rule = {"rule": sign.name} if sign.finding else {}
        line = Line([sign], bool(silencer and silencer.covering(catalog.naming.names(sign.entity) | rule)))
        if sign.finding and catalog.rules[sign.name][0].is_about_events:
            lines.append(line)
        elif not (sign.verdict and sign.entity.id in excused):
            by_entity[sign.entity.id].append(line)
    leading = {each: _of_one_entity(own, each in assessment.explained) for each, own in by_entity.items()}
    causes = _causes(facts, assessment, unready, leading)
    # A finding keeps its line unless another explains it, or it is about something that fails a verdict.
    judged = {*unready, *(member for each in unready.values() for member in each.verdict.failing)}
    for entity_id, line in leading.items():
        if (finding := line.signs[0].finding) and not (finding.caused_by or entity_id in judged):
            causes.pop(entity_id, None)
    for entity_id in leading.keys() | causes.keys():
        line = leading[root := _root(causes, entity_id)]
        line.is_outage |= entity_id in unready and entity_id not in excused
        if root == entity_id:
            lines.append(line)
        elif entity := facts.get(entity_id):
            line.explains[entity.kind] += 1
    return lines


def _as_one(alike: Sequence[Line]) -> Line:
    own = sorted((line.signs[0] for line in alike), key=lambda sign: (sign.since, sign.entity.id))
    explains = sum((line.explains for line in alike), Counter[str]())
    also = set[str]().union(*(line.also for line in alike))
    return Line(own, alike[0].is_silenced, any(line.is_outage for line in alike), explains, also)


def trouble_lines(
    catalog: Catalog, facts: Facts, assessment: Assessment, unready: Mapping[str, Unready], silencer: Silencer
) -> list[Line]:
    """The worst first. `unready` is by the id of each subject that fails its readiness probe."""
    sorts = defaultdict[tuple[object, ...], list[Line]](list)
    for line in _with_effects(catalog, facts, assessment, unready, silencer):
        [sign] = line.signs
        sorts[sign.basis, "" if sign.verdict else sign.name, sign.entity.kind, line.is_silenced].append(line)
    lines = [line for alike in sorts.values() for line in (alike if len(alike) <= MOST_ALIKE else [_as_one(alike)])]
    return sorted(lines, key=Line.rank)
