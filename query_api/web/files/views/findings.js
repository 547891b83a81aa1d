// Every finding.

import { findingList, findingsOf } from "../parts/finding_list.js";
import { capped, choice, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { heading, number } from "../words.js";

function list(findings, params, now) {
  const found = matching(
    findings.items.filter(({ rule }) => !params.rule || rule === params.rule),
    params,
  );
  if (!found.length) return note(findings.items.length ? "No finding matches." : "There are no findings.");
  return [cutNote(findings.next), capped(found, 50, (shown) => findingList(shown, now))];
}

export function findingsView(store, params) {
  const findings = findingsOf(store);
  const byRule = [...Map.groupBy(findings?.items ?? [], ({ rule }) => rule)];
  const rules = Object.fromEntries(byRule.map(([rule, same]) => [`${heading(rule)} ${number(same.length)}`, rule]));
  const bar = titleBar("Findings", choice("Rule", "rule", { All: null, ...rules }), filterBox(params));
  return { title: "Findings", body: [bar, findings ? list(findings, params, store.now) : waiting()] };
}
