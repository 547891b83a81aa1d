"""Run the rules, and hold each suspicion against its grace and the age of its evidence."""

from collections.abc import Mapping

from lifecycles.builtin.heartbeats import is_overdue
from lifecycles.emulator.findings import hosts, pools, runs
from lifecycles.findings import generic
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Finding, Limits
from lifecycles.plugin import findings

RULES = {rule.name: rule for module in (generic, findings, runs, pools, hosts) for rule in module.RULES}

Enabled = Mapping[str, Limits]  # the rules that are on, each with its limits


def evaluate(facts: Facts, enabled: Enabled) -> list[Finding]:
    """In the order of their keys. Of a rule's several grounds for one finding, the oldest stands."""
    found: dict[tuple[str, str, str], Finding] = {}
    for name, limits in enabled.items():
        for suspicion in sorted(RULES[name].suspects(facts, limits), key=lambda each: each.since):
            evidence = list({each.id: each for each in (suspicion.entity, *suspicion.others) if each}.values())
            bounds = [] if suspicion.is_about_sight else map(facts.seen_until, evidence)
            judged_at = min([suspicion.seen_until or facts.now, *bounds])
            if (suspicion.due or suspicion.since + limits["grace"]) <= judged_at:
                finding = Finding(name, suspicion, evidence, judged_at)
                found.setdefault(finding.key, finding)
    return [found[key] for key in sorted(found)]


def blind_spot(facts: Facts) -> str | None:
    """Why findings may be missing, or may have cleared unseen."""
    for source in facts.all("source"):
        if source.state != "reachable" or is_overdue(source, facts.now):
            return f"{generic.described(source)} is out of touch; see /api/v1/sources"
    for host in facts.all("host"):
        if host.state != "ok":
            return f"the last snapshot of host {host.fields['host']} failed"
        if is_overdue(host, facts.now):
            return f"the last snapshot of host {host.fields['host']} is older than its ttl"
    return None
