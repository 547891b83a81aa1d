"""Run the rules, and hold each suspicion against its grace and the age of its evidence."""

from operator import attrgetter

from lifecycles.catalog import Catalog
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Finding


def evaluate(catalog: Catalog, facts: Facts, enabled: Enabled) -> list[Finding]:
    """The findings, in the order of their keys. Of a rule's several grounds for one finding, the oldest stands."""
    found: dict[tuple[str, str, str], Finding] = {}
    for name, limits in enabled.items():
        suspicions = [each for part in catalog.rules[name] for each in part.suspects(facts, limits)]
        for suspicion in sorted(suspicions, key=attrgetter("since")):
            evidence = [suspicion.entity]
            if suspicion.others:
                evidence = list({each.id: each for each in (*evidence, *suspicion.others) if each}.values())
            bounds = [] if suspicion.is_about_sight else map(facts.seen_until, evidence)
            judged_at = min([suspicion.seen_until or facts.now, *bounds])
            if (raised := suspicion.due or suspicion.since + limits["grace"]) <= judged_at:
                finding = Finding(name, suspicion, evidence, raised, judged_at)
                found.setdefault(finding.key, finding)
    return [found[key] for key in sorted(found)]
