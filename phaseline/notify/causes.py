"""Leave one receiver only the cause of troubles that have one. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from phaseline.notify.routes import Route, patience
from phaseline.notify.troubles import Look, Sighting, Trouble


def _taken_for(cause: Trouble, effects: Sequence[Trouble], known: Trouble | None, routes: Sequence[Route]) -> Trouble:
    """A receiver that would have heard of an effect hears of its cause instead, until the cause ends."""
    if patience(routes, cause) is not None:
        return cause
    candidates = [known.via, *effects] if known and known.via else effects
    taken = [(after, place) for place, each in enumerate(candidates) if (after := patience(routes, each)) is not None]
    return structs.replace(cause, via=candidates[min(taken)[1]]) if taken else cause


def _whole(look: Look, trouble: Trouble) -> tuple[str, ...]:
    """The names of the subject of verdicts that it is about, or is about a part of. Empty if there is none."""
    kinds = [look.catalog.kinds[name][1] for name in look.catalog.judges] if look.catalog else []
    candidates = (tuple(trouble.names.get(name, "") for name in kind.routed_by) for kind in kinds)
    return next((names for names in candidates if names and all(names)), ())


def _handed_over(look: Look, told: Iterable[Trouble], were_folded: Collection[str]) -> dict[str, Sighting]:
    """What was told goes on while something of the same whole stands, for which another trouble has stood before."""
    heirs = (look.sightings[key] for key in were_folded if key in look.sightings)
    by_whole = {_whole(look, heir.trouble): heir for heir in heirs if not heir.cause}
    return {
        trouble.key: replace(heir, trouble=trouble)
        for trouble in told
        if trouble.key not in look.sightings and (whole := _whole(look, trouble)) and (heir := by_whole.get(whole))
    }


def folded(
    look: Look,
    known: Mapping[str, Trouble],
    told: Mapping[str, int],
    were_folded: Collection[str],
    routes: Sequence[Route],
) -> Look:
    """`known` has the receiver's troubles by key, and `told` says when those that it has heard of were first seen.

    What has been told goes on to its end as it is. If it was the first sign of its cause, the cause is no more news.
    """
    effects = defaultdict[str, list[Sighting]](list)
    for sighting in look.sightings.values():
        if sighting.cause:
            effects[sighting.cause].append(sighting)
    sightings = _handed_over(look, map(known.__getitem__, told), were_folded)
    continued = {_whole(look, each.trouble) for each in sightings.values()}

    def is_first_sign(effect: Trouble, cause: Sighting) -> bool:
        if whole := _whole(look, cause.trouble):
            return whole == _whole(look, effect)
        return told[effect.key] >= cause.trouble.since and cause.subject.items() <= effect.names.items()

    for key, sighting in look.sightings.items():
        trouble, own = sighting.trouble, effects.get(key, [])
        if own or (key in known and known[key].via):
            heard = [each.trouble for each in own if not look.is_silenced(each.trouble)]
            sighting = replace(sighting, trouble=_taken_for(trouble, heard, known.get(key), routes))
        is_foretold = any(is_first_sign(each.trouble, sighting) for each in own if each.trouble.key in told)
        is_heir = key in were_folded and _whole(look, trouble) in continued
        is_folded = key not in told and (bool(sighting.cause) or is_foretold or is_heir)
        sightings[key] = replace(sighting, is_folded=True) if is_folded else sighting
    return replace(look, sightings=sightings)
