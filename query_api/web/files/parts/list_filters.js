// The filters of a list. Each is in the address under the name that the API has for it.

import { kindLabel, kindOf, toneOf } from "../catalog.js";
import { h } from "../dom.js";
import { particularsOf } from "../domains/particulars.js";
import { go, linkWith } from "../route.js";
import { severity } from "../states.js";
import { DAY, HOUR, MINUTE, iso } from "../time.js";
import { number, spaced } from "../words.js";
import { choice, filterBox } from "./narrowing.js";
import { sign } from "./widgets.js";

const AGES = new Map(Object.entries({ "-15m": 15 * MINUTE, "-1h": HOUR, "-24h": DAY, "-7d": 7 * DAY }));
const WITHIN = { "Any time": null, ...Object.fromEntries([...AGES.keys()].map((age) => [age.slice(1), age])) };
const HAVE_CONTROLS = ["kind", "at", "q", "state", "order", "cursor"];

/** A comma parts states, unless the kind can have a state with that comma in it. */
export function statesOf({ kind, state }) {
  const { states } = kindOf(kind);
  return [state || []].flat().flatMap((each) => (!states.length || states.includes(each) ? each : each.split(",")));
}

// What has ended is never ready, and is no concern either.
const closedOf = ({ closed, ready }) => closed ?? (ready ? "false" : "any");

/** For the API, which refuses what it does not know. So a misspelt filter never gives a wrong list. */
export function filtersOf(params, store) {
  const { order, cursor, ...filters } = params;
  // The API counts an age from the present.
  const from = store.at && AGES.has(params.from) ? iso(store.now - AGES.get(params.from)) : params.from;
  return { ...filters, from, closed: closedOf(params) === "any" ? null : closedOf(params), at: store.at };
}

/** A click adds a state to those that are shown, or takes it away. */
function stateChips({ kind }, params, counts) {
  const chosen = statesOf(params);
  const totals = new Map([...chosen.map((state) => [state, 0]), ...Object.entries(counts.totals)]);
  const chip = ([state, count]) => {
    const isChosen = chosen.includes(state);
    const then = isChosen ? chosen.filter((other) => other !== state) : [...chosen, state];
    const tone = toneOf(kind, state);
    const onclick = () => go({ state: then, cursor: null });
    const attributes = { key: state, class: `chip ${tone}`, "aria-pressed": String(isChosen), onclick };
    return h("button", attributes, sign(tone), state, " ", h("strong", {}, number(count)));
  };
  const concern = ([state]) => severity(toneOf(kind, state));
  const worstFirst = [...totals].sort((a, b) => concern(b) - concern(a) || a[0].localeCompare(b[0]));
  return totals.size > 0 && h("div", { class: "chips", role: "group", "aria-label": "States" }, worstFirst.map(chip));
}

/** Each is a label, a parameter, and its values by their labels. */
function choicesOf(kind, params) {
  const mayEnd = kind.ends.length > 0 || !kind.states.length;
  const [all, open] = params.ready ? ["any", null] : [null, "false"];
  return [
    kind.probes && ["Readiness", "ready", { Any: null, Ready: "true", "Not ready": "false" }],
    mayEnd && ["Life", "closed", { All: all, Open: open, Closed: "true" }],
    ...(particularsOf(kind.kind).choices ?? []),
    mayEnd && !kind.probes && ["Alive within", "from", WITHIN],
  ].filter(Boolean);
}

export function exactFilter({ names, fields }) {
  const onsubmit = (event) => {
    event.preventDefault();
    const [field, value] = event.currentTarget.elements;
    const changes = { [field.value]: value.value, cursor: null };
    value.value = "";
    go(changes);
  };
  const options = [...names, ...fields].map((field) => h("option", { value: field }, spaced(field)));
  return h(
    "form",
    { class: "joined exact", onsubmit },
    h("select", { "aria-label": "Field to filter by" }, options),
    h("input", { "aria-label": "Its exact value", placeholder: "is exactly…", required: "", enterkeyhint: "go" }),
  );
}

export function appliedFilter([name, value]) {
  const text = `${spaced(name)}: ${value || "none"}`;
  const attributes = { key: name, class: "chip applied", href: linkWith({ [name]: null, cursor: null }) };
  return h("a", { ...attributes, "aria-label": `Remove the filter ${text}` }, text, h("span", {}, "×"));
}

export function listFilters(kind, params, counts) {
  const choices = choicesOf(kind, params);
  // Where readiness is asked for, being open goes without saying.
  const shown = { ...params, closed: params.closed === closedOf({ ready: params.ready }) ? null : params.closed };
  const isChoice = (name, value) => choices.some((each) => each[1] === name && Object.values(each[2]).includes(value));
  const applied = Object.entries(shown).filter(
    ([name, value]) => typeof value === "string" && !HAVE_CONTROLS.includes(name) && !isChoice(name, value),
  );
  return h(
    "div",
    { class: "filters" },
    h(
      "div",
      { class: "chips" },
      filterBox(params, `Search ${kindLabel(kind.kind).toLowerCase()}`),
      choices.map(([label, name, options]) => choice(label, name, options, { cursor: null }, shown[name] ?? null)),
      exactFilter(kind),
    ),
    applied.length > 0 && h("div", { key: "applied", class: "chips" }, applied.map(appliedFilter)),
    counts && stateChips(kind, params, counts),
  );
}
