// How many of each kind are open, by state.

import { kindLabel, kinds, toneOf } from "../catalog.js";
import { h } from "../dom.js";
import { link } from "../route.js";
import { severity } from "../states.js";
import { inNaturalOrder, number } from "../words.js";
import { quiet, section, sign } from "./widgets.js";

const MOST_STATES = 6;

function census(kind, byState = {}) {
  const states = Object.entries(byState).map(([state, count]) => ({ state, count, tone: toneOf(kind, state) }));
  states.sort((a, b) => severity(b.tone) - severity(a.tone) || b.count - a.count || inNaturalOrder(a.state, b.state));
  const total = states.reduce((sum, { count }) => sum + count, 0);
  const part = ({ state, count, tone }) =>
    h("a", { key: state, href: link("list", { kind, state }) }, sign(tone), ` ${number(count)} ${state}`);
  return h(
    "li",
    { key: kind, "aria-label": kindLabel(kind) },
    h("a", { href: link("list", { kind }) }, kindLabel(kind)),
    h("span", { class: "total" }, number(total)),
    h(
      "span",
      { class: "states" },
      total ? states.slice(0, MOST_STATES).map(part) : quiet("none open"),
      states.length > MOST_STATES && quiet(`and ${number(states.length - MOST_STATES)} more states`),
    ),
  );
}

/** `open` is by kind and state, as /overview gives it. */
export function fleet(open) {
  const own = new Map(Object.entries(open));
  const rows = kinds()
    .filter(({ kind, has_data: hasData }) => hasData || own.has(kind))
    .map(({ kind }) => census(kind, own.get(kind)));
  return rows.length > 0 && section("Open, by kind", null, h("ul", { class: "lines census" }, rows));
}
