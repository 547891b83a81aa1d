"""What a run left behind: emulators, recordings and failed cleanups."""

from collections.abc import Iterator

from lifecycles.emulator.findings.joins import (
    emulator_name,
    leaks_on_purpose,
    leases_by_emulator,
    run_of,
    workflow_name,
)
from lifecycles.emulator.placement import host_id, host_of, is_device, last_looked_for, up_since
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Limits, Rule, Suspicion
from schemas.times import MINUTE, parse_time

_NOTHING_TO_UPLOAD = ("starting", "start_failed", "uploaded")


def _letters(facts: Facts, state: str) -> list[Entity]:
    return [each for each in facts.all("cleanup") if each.fields["type"] == "dead_letter" and each.state == state]


def _letter_name(letter: Entity) -> str:
    return f"cleanup {letter.fields['step'] or letter.fields['record_id']} of {workflow_name(letter)}"


def _outlived_run(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for avd in facts.open("emulator"):
        run, host = run_of(facts, avd), host_of(avd, facts)
        has_booted = up_since(avd) and (avd.detail["ready_at"] or avd.fields["serial"])
        if run and run.closed and has_booted and not leaks_on_purpose(run, avd):
            seen = host and last_looked_for(avd, host)
            confirmed = bool(
                host
                and seen
                and parse_time(seen) > run.since
                and any(is_device(avd, each) for each in host.detail["devices"])
            )
            message = (
                f"{emulator_name(avd)} is {avd.state} after its run {workflow_name(run)} ended"
                f" ({run.fields['outcome']}); {'its host confirms it' if confirmed else 'no host snapshot confirms it'}"
            )
            yield Suspicion(avd, run.since, message, [run, host], {"confirmed": confirmed})


def _without_lease(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    held = leases_by_emulator(facts)
    for avd in facts.open("emulator"):
        run, last = run_of(facts, avd), max(held[avd.id], key=lambda lease: lease.since, default=None)
        if last and last.closed and not leaks_on_purpose(run, avd):
            message = f"{emulator_name(avd)} of {workflow_name(avd)} is {avd.state}, and its lease is {last.state}"
            yield Suspicion(avd, max(last.since, avd.opened), message, [last, host_of(avd, facts)])


def _not_uploaded(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    pending = _letters(facts, "pending")
    for recording in facts.all("recording"):
        run = run_of(facts, recording)
        if run and run.closed and recording.state not in _NOTHING_TO_UPLOAD and not leaks_on_purpose(run, recording):
            step = f"stop-recording:{recording.fields['serial'] or recording.fields['avd']}"
            letters = [each for each in pending if each.fields["step"] == step and run_of(facts, each) is run]
            message = f"{workflow_name(run)} ended, and its recording is {recording.state}"
            yield Suspicion(recording, run.since, message + "; a cleanup is pending" * bool(letters), [run, *letters])


def _abandoned(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for letter in _letters(facts, "abandoned"):
        count = letter.detail["retry_count"]
        message = f"{_letter_name(letter)} was abandoned" + (f" after {count} tries" if count else "")
        yield Suspicion(letter, letter.since, message, detail={"retry_count": count, "error": letter.detail["error"]})


def _stale(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for letter in _letters(facts, "pending"):
        touched = letter.detail["touched"]
        message = f"{_letter_name(letter)} is pending, and no reconciler is trying it"
        yield Suspicion(letter, parse_time(touched) + limits["untouched"], message, detail={"touched": touched})


def _reused_serial(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for letter in _letters(facts, "pending"):
        if not letter.fields["step"].startswith("stop-emulator") or not letter.fields["serial"]:
            continue
        namesakes = [avd for avd in facts.all("emulator") if avd.fields["serial"] == letter.fields["serial"]]
        own = [
            avd
            for avd in namesakes
            if workflow_name(avd) == workflow_name(letter)
            and letter.fields["run_id"] in ("", avd.fields["run_id"])
            and avd.opened <= letter.opened
        ]
        target = max(own, key=lambda avd: avd.opened, default=None)
        for avd in namesakes:
            is_newer = avd.opened > (target or letter).opened and (not target or host_id(avd) == host_id(target))
            if is_newer and not avd.closed:
                taken = parse_time(avd.detail["ready_at"]) if avd.detail["ready_at"] else avd.opened
                message = f"{_letter_name(letter)} would now stop {emulator_name(avd)} of {workflow_name(avd)}"
                yield Suspicion(letter, max(letter.opened, taken), message, [avd, host_of(avd, facts)], part=avd.id)


RULES = [
    Rule("emulator_outlived_run", _outlived_run, {"grace": 2 * MINUTE}),
    Rule("emulator_without_lease", _without_lease, {"grace": 2 * MINUTE}),
    Rule("recording_not_uploaded", _not_uploaded, {"grace": 2 * MINUTE}),
    Rule("cleanup_abandoned", _abandoned, {"grace": 0}),
    Rule("cleanup_stale", _stale, {"grace": 0, "untouched": 15 * MINUTE}),  # three of the reconciler's periods
    Rule("stale_stop_targets_reused_serial", _reused_serial, {"grace": 0}),
]
