// Every finding.

import { h } from "../dom.js";
import { findingList, findingsOf, folded } from "../parts/finding_list.js";
import { capped, choice, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { heading, number } from "../words.js";

function list(findings, params, now) {
  const found = matching(
    findings.items.filter(({ rule }) => !params.rule || rule === params.rule),
    params,
  );
  if (!found.length) return note(findings.items.length ? "No finding matches." : "There are no findings.");
  return [cutNote(findings.next), capped(folded(found), 50, (shown) => findingList(shown, now))];
}

const OWN_PARAMS = ["at", "rule", "q", "pages"];

/** Any other parameter is a naming field, as in an alert's link. */
export function findingsView(store, params) {
  const names = Object.entries(params).filter(([name, value]) => value && !OWN_PARAMS.includes(name));
  const findings = findingsOf(store, Object.fromEntries(names));
  const only = names.map(([name, value]) => `${name} ${value}`).join(", ");
  const narrowed = names.length > 0 && note(`Only ${only}. `, h("a", { href: link("findings") }, "See all"));
  const byRule = [...Map.groupBy(findings?.items ?? [], ({ rule }) => rule)];
  const rules = Object.fromEntries(byRule.map(([rule, same]) => [`${heading(rule)} ${number(same.length)}`, rule]));
  const bar = titleBar("Findings", choice("Rule", "rule", { All: null, ...rules }), filterBox(params));
  return { title: "Findings", body: [bar, narrowed, findings ? list(findings, params, store.now) : waiting()] };
}
