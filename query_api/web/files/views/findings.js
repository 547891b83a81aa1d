// Every finding, and the silences in force.

import { h } from "../dom.js";
import { copyable, operatorNote, phaseline } from "../parts/copy.js";
import { findingList, folded } from "../parts/finding_list.js";
import { capped, choice, filterBox, pagesOf } from "../parts/narrowing.js";
import { note, quiet, section, titleBar, waiting } from "../parts/widgets.js";
import { link, linkWith } from "../route.js";
import { preciseTime } from "../time.js";
import { heading, number } from "../words.js";

const PAGE = 25;
const MOST = 10_000;
const MOST_EFFECTS = 1_000;
const WITH_A_CONTROL = ["rule", "q", "silenced"];

function list(store, findings, filters, params) {
  const all = h("a", { href: link("findings") }, "See all");
  if (!findings.items.length) {
    return Object.keys(filters).length ? note("No finding matches. ", all) : note("There are no findings.");
  }
  const explains = !Object.keys(filters).length && findings.items.some((each) => Object.keys(each.explains).length);
  const effects =
    (explains && store.get("findings", { explained: true, at: store.at, limit: MOST_EFFECTS })?.items) || [];
  const more = h("a", { href: linkWith({ pages: pagesOf(params) + 1 }) }, "Show more");
  return [
    findingList(folded(findings.items, effects), store.now),
    findings.next && note(`${number(findings.items.length)} of ${number(findings.total)} shown. `, more),
  ];
}

function silence({ id, match, reason, end }) {
  const terms = Object.entries(match).map(([name, value]) => `${name} ${value}`);
  return h(
    "li",
    { key: id, class: "card" },
    h("div", { class: "card-head" }, h("strong", {}, reason), quiet(`until ${preciseTime(end).slice(0, 19)} UTC`)),
    h("p", {}, `It covers ${terms.join(", ")}`),
    h("div", { class: "copyables" }, copyable("Lift", phaseline("silence", "--lift", id))),
  );
}

function silences(store) {
  const inForce = store.get("silences", { at: store.at, limit: MOST })?.items;
  if (!inForce) return null;
  const draw = (shown) => h("ul", { class: "stack" }, shown.map(silence));
  const none = note("None. A silence keeps findings out of alerts and notifications for a while.");
  return section("Silences in force", inForce.length || null, inForce.length ? capped(inForce, PAGE, draw) : none);
}

/** Every parameter but `at` and `pages` is a filter of /findings, as in an alert's link. */
export function findingsView(store, params) {
  const given = Object.entries(params).filter(([name, value]) => value && name !== "at" && name !== "pages");
  const filters = Object.fromEntries(given);
  // A filter may leave out a cause, whose effects must then stand for themselves.
  const asked = given.length ? filters : { explained: false };
  const limit = Math.min(MOST, PAGE * pagesOf(params));
  const findings = store.get("findings", { ...asked, at: store.at, total: true, limit });
  const only = given.filter(([name]) => !WITH_A_CONTROL.includes(name)).map((pair) => pair.join(" "));
  const narrowed = only.length > 0 && note(`Only ${only.join(", ")}. `, h("a", { href: link("findings") }, "See all"));
  const rules = Object.entries(findings?.totals ?? {}).map(([rule, count]) => [
    `${heading(rule)} (${number(count)})`,
    rule,
  ]);
  const body = [
    titleBar(
      "Findings",
      choice("Silenced", "silenced", { All: null, Active: "false", Silenced: "true" }),
      filterBox(params),
    ),
    (rules.length > 1 || params.rule) && choice("Rule", "rule", { "Every rule": null, ...Object.fromEntries(rules) }),
    narrowed,
    operatorNote(),
    findings ? [list(store, findings, filters, params), silences(store)] : waiting(),
  ];
  return { title: "Findings", body };
}
