"""Run the rules, and hold each suspicion against its grace and the age of its evidence."""

from collections.abc import Mapping

from lifecycles.findings import general, hosts, plugins, pools, runs
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Finding, Limits
from schemas.times import SECOND, parse_time

RULES = {rule.name: rule for module in (general, plugins, runs, pools, hosts) for rule in module.RULES}

Enabled = Mapping[str, Limits]  # the rules that are on, each with its limits


def evaluate(facts: Facts, enabled: Enabled) -> list[Finding]:
    """In the order of their keys. Of a rule's several grounds for one finding, the oldest stands."""
    found: dict[tuple[str, str, str], Finding] = {}
    for name, limits in enabled.items():
        for suspicion in sorted(RULES[name].suspects(facts, limits), key=lambda each: each.since):
            evidence = list({each.id: each for each in (suspicion.entity, *suspicion.others) if each}.values())
            judged_at = min(suspicion.seen_until or facts.now, *map(facts.seen_until, evidence))
            if (suspicion.due or suspicion.since + limits["grace"]) <= judged_at:
                finding = Finding(name, suspicion, evidence, judged_at)
                found.setdefault(finding.key, finding)
    return [found[key] for key in sorted(found)]


def blind_spot(facts: Facts) -> str | None:
    """Why findings may be missing, or may have cleared unseen."""
    for source in facts.all("source"):
        due = parse_time(source.detail["last_heard"]) + source.detail["ttl"] * SECOND
        if source.state != "reachable" or due < facts.now:
            return f"{general.described(source)} is out of touch; see /api/v1/sources"
    for host in facts.all("host"):
        if host.state != "ok":
            return f"the last snapshot of host {host.fields['host']} failed"
    return None
