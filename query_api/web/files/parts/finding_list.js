// Findings, each with its evidence and the command that silences it.

import { kindLabel } from "../catalog.js";
import { ASIDE } from "../data/store.js";
import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { latestFirst, preciseTime } from "../time.js";
import { counted, heading, number, spaced } from "../words.js";
import { copyable, phaseline } from "./copy.js";
import { facts } from "./facts.js";
import { badge, disclosure, named, quiet, since, stateOf, table } from "./widgets.js";

const MOST_FINDINGS = 1_000;
const MOST_EFFECTS = 100;
const LIST = new Intl.ListFormat("en");

export const tally = (byKind) => LIST.format(Object.entries(byKind).map(([kind, count]) => kindLabel(kind, count)));

export const findingsOf = (store, filters) =>
  store.list("findings", { ...filters, at: store.at }, MOST_FINDINGS, ASIDE);

/** Those whose cause is not among them, the newest first and the silenced last, each with its `effects`. */
export function folded(findings, furtherEffects = []) {
  const keys = new Set(findings.map(({ key }) => key));
  const byCause = Map.groupBy([...findings, ...furtherEffects], ({ caused_by: cause }) => cause?.key);
  return findings
    .filter(({ caused_by: cause }) => !keys.has(cause?.key))
    .map((finding) => ({ ...finding, effects: byCause.get(finding.key) ?? [] }))
    .sort((a, b) => Boolean(a.silenced) - Boolean(b.silenced) || latestFirst(a, b));
}

// A Waggle node is no entity, and has only a timeline.
const isWaggleNode = ({ kind, cluster }) => kind === "node" && !cluster;

export const subjectLink = (about) =>
  isWaggleNode(about) ? link("timeline", { kind: "plugin", node: about.node }) : entityLink(about.id);

function effectList(effects) {
  const row = ({ key, id, rule, message }) =>
    h("li", { key }, h("a", { href: entityLink(id) }, message), quiet(heading(rule)));
  const left = effects.length - MOST_EFFECTS;
  return disclosure(
    `${counted(effects.length, "finding")} that it explains`,
    h("ul", { class: "rows" }, effects.slice(0, MOST_EFFECTS).map(row)),
    left > 0 && quiet(`and ${number(left)} more`),
  );
}

function evidence({ entities, ...rest }, now) {
  const cited = table(entities, {
    Kind: (entity) => spaced(entity.kind),
    Name: (entity) => (isWaggleNode(entity) ? h("a", { href: subjectLink(entity) }, entity.node) : named(entity)),
    State: stateOf,
    For: (entity) => since(entity.since, now),
  });
  return disclosure("Evidence", cited, facts(rest));
}

function command({ id, rule, silenced }) {
  if (silenced) return copyable("Lift the silence", phaseline("silence", "--lift", silenced.id));
  return copyable("Silence", phaseline("silence", id, "--rule", rule, "--for", "4h", "--reason", "looking into it"));
}

/** It takes what `folded` gives. */
export function findingList(findings, now) {
  const item = (finding) => {
    const { silenced, explains, effects, caused_by: cause } = finding;
    return h(
      "li",
      { key: finding.key, class: `card ${silenced ? "" : "bad "}finding` },
      h(
        "div",
        { class: "card-head" },
        badge(heading(finding.rule), silenced ? "idle" : "bad"),
        h("a", { href: subjectLink(finding) }, finding.message),
        quiet("for ", since(finding.since, now)),
      ),
      silenced && h("p", {}, `Silenced until ${preciseTime(silenced.end).slice(0, 19)} UTC: ${silenced.reason}`),
      cause && h("p", {}, "Caused by: ", h("a", { href: entityLink(cause.id) }, cause.message)),
      Object.keys(explains).length > 0 && h("p", {}, `It explains the trouble of ${tally(explains)}.`),
      h("div", { class: "copyables" }, command(finding)),
      effects.length > 0 && effectList(effects),
      evidence(finding.evidence, now),
    );
  };
  return h("ul", { class: "stack" }, findings.map(item));
}
