"""Leave one receiver only the cause of troubles that have one. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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


def folded(look: Look, known: Mapping[str, Trouble], told: Mapping[str, int], routes: Sequence[Route]) -> Look:
    """`known` has the receiver's troubles by key, and `told` says when those that it has heard of were first seen.

    What has been told goes on to its end as it is. If it was the first sign of its cause, the cause is no more news.
    """
    effects = defaultdict[str, list[Sighting]](list)
    for sighting in look.sightings.values():
        if sighting.cause:
            effects[sighting.cause].append(sighting)
    sightings = {}
    for key, sighting in look.sightings.items():
        trouble, own = sighting.trouble, effects.get(key, [])
        if own or (key in known and known[key].via):
            heard = [each.trouble for each in own if not look.is_silenced(each.trouble)]
            sighting = replace(sighting, trouble=_taken_for(trouble, heard, known.get(key), routes))
        is_foretold = any(
            told.get(each.trouble.key, 0) >= trouble.since and sighting.subject.items() <= each.trouble.names.items()
            for each in own
        )
        is_folded = key not in told and (bool(sighting.cause) or is_foretold)
        sightings[key] = replace(sighting, is_folded=True) if is_folded else sighting
    return replace(look, sightings=sightings)
