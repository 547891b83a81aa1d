// Findings, each with its evidence.

import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { latestFirst } from "../time.js";
import { heading, spaced } from "../words.js";
import { facts } from "./facts.js";
import { badge, disclosure, named, quiet, since, stateOf, table } from "./widgets.js";

const MOST_FINDINGS = 10_000;

/** The newest first. */
export function findingsOf(store, filters = {}) {
  const found = store.list("findings", { ...filters, at: store.at }, MOST_FINDINGS);
  return found && { ...found, items: found.items.toSorted(latestFirst) };
}

// A node is no entity, and has only a timeline.
const nodeLink = (node) => link("timeline", { node });

function evidence({ entities, ...rest }, now) {
  const cited = table(entities, {
    Kind: (entity) => spaced(entity.kind),
    Name: (entity) => (entity.kind === "node" ? h("a", { href: nodeLink(entity.node) }, entity.node) : named(entity)),
    State: stateOf,
    For: (entity) => since(entity.since, now),
  });
  return disclosure("Evidence", cited, facts(rest));
}

export function findingList(findings, now) {
  const item = (finding) => {
    const { silenced } = finding;
    const node = finding.kind === "node" && finding.node;
    return h(
      "li",
      { key: finding.key, class: `card ${silenced ? "" : "bad "}finding` },
      h(
        "div",
        { class: "card-head" },
        badge(heading(finding.rule), "bad"),
        h("a", { href: node ? nodeLink(node) : entityLink(finding.id) }, finding.message),
        quiet("for ", since(finding.since, now)),
      ),
      silenced && h("p", {}, quiet(`Silenced until ${silenced.end.slice(0, 19)}Z: ${silenced.reason}`)),
      evidence(finding.evidence, now),
    );
  };
  return h("ul", { class: "stack" }, findings.map(item));
}
