// Findings, each with its evidence.

import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { latestFirst } from "../time.js";
import { counted, heading, number, spaced } from "../words.js";
import { facts } from "./facts.js";
import { badge, disclosure, named, quiet, since, stateOf, table } from "./widgets.js";

const MOST_FINDINGS = 10_000;
const MOST_EFFECTS = 100;

/** The newest first. */
export function findingsOf(store, filters = {}) {
  const found = store.list("findings", { ...filters, at: store.at }, MOST_FINDINGS);
  return found && { ...found, items: found.items.toSorted(latestFirst) };
}

/** Those whose cause is not among them, each with the `effects` that it explains. */
export function folded(findings) {
  const keys = new Set(findings.map(({ key }) => key));
  const byCause = Map.groupBy(findings, ({ caused_by: cause }) => (keys.has(cause?.key) ? cause.key : null));
  return (byCause.get(null) ?? []).map((finding) => ({ ...finding, effects: byCause.get(finding.key) ?? [] }));
}

// A Waggle node is no entity, and has only a timeline.
const isWaggleNode = ({ kind, cluster }) => kind === "node" && !cluster;
const nodeLink = (node) => link("timeline", { kind: "plugin", node });

function explained({ explains, effects }) {
  const tally = Object.entries(explains).map(([kind, count]) => counted(count, spaced(kind)));
  const row = ({ key, id, rule, message }) =>
    h("li", { key }, h("a", { href: entityLink(id) }, message), quiet(heading(rule)));
  const left = effects.length - MOST_EFFECTS;
  return [
    tally.length > 0 && h("p", {}, `It explains the trouble of ${tally.join(" and ")}.`),
    effects.length > 0 &&
      disclosure(
        `${counted(effects.length, "finding")} that it explains`,
        h("ul", { class: "rows" }, effects.slice(0, MOST_EFFECTS).map(row)),
        left > 0 && quiet(`and ${number(left)} more`),
      ),
  ];
}

function evidence({ entities, ...rest }, now) {
  const cited = table(entities, {
    Kind: (entity) => spaced(entity.kind),
    Name: (entity) => (isWaggleNode(entity) ? h("a", { href: nodeLink(entity.node) }, entity.node) : named(entity)),
    State: stateOf,
    For: (entity) => since(entity.since, now),
  });
  return disclosure("Evidence", cited, facts(rest));
}

/** It takes what `folded` gives. */
export function findingList(findings, now) {
  const item = (finding) => {
    const { silenced, caused_by: cause } = finding;
    const node = isWaggleNode(finding) && finding.node;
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
      cause && h("p", {}, "Caused by: ", h("a", { href: entityLink(cause.id) }, cause.message)),
      explained(finding),
      evidence(finding.evidence, now),
    );
  };
  return h("ul", { class: "stack" }, findings.map(item));
}
