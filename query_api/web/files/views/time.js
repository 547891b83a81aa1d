// Where one kind's time goes: its state diagram, and the time in each state over a range.

import { kindLabel, kindOf } from "../catalog.js";
import { SLOW } from "../data/store.js";
import { h } from "../dom.js";
import { kindHeader } from "../parts/kind_header.js";
import { appliedFilter, exactFilter } from "../parts/list_filters.js";
import { capped, cutNote } from "../parts/narrowing.js";
import { rangeControl, rangeOf, rangeParams } from "../parts/range.js";
import { barStep, stateBars } from "../parts/state_bars.js";
import { stateDiagram } from "../parts/state_diagram.js";
import { movesOf, statesOf } from "../parts/state_figures.js";
import { filtersIn } from "../parts/view_settings.js";
import { badge, note, quiet, section, table, waiting } from "../parts/widgets.js";
import { link, linkWith } from "../route.js";
import { DAY, MINUTE, SECOND, dateAndTime, duration, justAfter, millis } from "../time.js";
import { number } from "../words.js";

const MOST_ROWS = 20_000;
const PACE = { every: 30 * SECOND }; // Each sum reads the whole range.
const ROWS_SHOWN = 12;
const REMARKS = { illegal: () => badge("illegal", "bad"), indirect: () => quiet("indirect") };

function nothingInRange(store, asked, range) {
  const latest = store.get("transitions", { ...asked, to: store.at && justAfter(store.at), limit: 1 }, SLOW);
  if (!latest) return waiting();
  const plural = kindLabel(asked.kind).toLowerCase();
  if (!latest.items.length) {
    const isFiltered = Object.keys(asked).length > 1;
    const all = h("a", { href: link("time", { kind: asked.kind }) }, "Clear the filters");
    if (isFiltered) return note(`No ${plural} match. `, all);
    return note(store.at ? `There were no ${plural} then.` : `There are no ${plural} yet. Their events will show here.`);
  }
  const time = millis(latest.items[0].time);
  const href = linkWith(rangeParams(time + MINUTE - DAY, time + MINUTE, range.now));
  return note(
    `No ${plural} were under way in this range. The latest change was at ${dateAndTime(time)} UTC. `,
    h("a", { href }, "Show the day up to then"),
  );
}

function stateTable(states) {
  const whole = states.reduce((sum, state) => sum + state.time, 0);
  const share = (part) =>
    part < 0.001 ? "<0.1%" : part > 0.999 && part < 1 ? ">99.9%" : `${(100 * part).toFixed(1)}%`;
  const columns = {
    State: ({ name, tone }) => badge(name, tone),
    Entered: ({ entered }) => number(entered),
    "Total time": ({ time }) => (time ? duration(time) : quiet("none")),
    Share: ({ time }) => time > 0 && share(time / whole),
  };
  const longestFirst = states.filter((state) => state.time || state.entered).sort((a, b) => b.time - a.time);
  return capped(longestFirst, ROWS_SHOWN, (shown) => table(shown, columns, (state) => state.name));
}

function moveTable(moves) {
  const target = ({ previous, state, manner }) => [
    state,
    " ",
    previous === state ? quiet("with a new reason") : REMARKS[manner]?.(),
  ];
  const columns = { From: (move) => move.previous ?? quiet("Start"), To: target, Times: (move) => number(move.count) };
  const keyOf = ({ previous, state, manner }) => JSON.stringify([previous, state, manner]);
  if (!moves.length) return note("Nothing changed its state in this range.");
  return capped(moves, ROWS_SHOWN, (shown) => table(shown, columns, keyOf));
}

function picture(store, kind, filters, range) {
  const asked = { kind: kind.kind, ...filters };
  const inRange = { ...asked, ...range.filters };
  const stays = store.list("stats/states", inRange, MOST_ROWS, PACE);
  const counted = store.get("stats/moves", inRange, PACE);
  const present = store.get("entities", { ...asked, at: store.at, total: true, limit: 1 });
  const steps = store.list("stats/states", { ...inRange, step: `${barStep(range) / SECOND}s` }, MOST_ROWS, PACE);
  const rules = store.get("lifecycles", { kind: kind.kind }, PACE);
  if (!stays || !counted || !present || !rules) return waiting();
  if (!stays.items.length && !counted.items.length) return nothingInRange(store, asked, range);

  const moves = movesOf(rules.items[0], counted.items);
  const states = statesOf(kind, stays.items, moves, present.totals);
  const links = { listLink: (state) => link("list", { ...asked, state }), when: store.at ? "then" : "now" };
  const plural = kindLabel(kind.kind).toLowerCase();
  return [
    cutNote(stays.next || steps?.next, "Take a shorter range, or a filter."),
    h(
      "div",
      { class: "picture" },
      section("State diagram", null, stateDiagram(states, moves, links)),
      h(
        "div",
        { class: "sums" },
        section("Totals", null, stateTable(states)),
        section("Moves", null, moveTable(moves)),
      ),
    ),
    section("Time in each state", null, steps ? stateBars(states, steps.items, range, plural) : waiting()),
  ];
}

export function timeView(store, params) {
  const kind = kindOf(params.kind);
  // To /stats/states, `step` is no naming field.
  const fields = kind.fields.filter((name) => name !== "step");
  const filters = filtersIn("time", params);
  const range = rangeOf(params, store);
  return {
    title: `${kindLabel(kind.kind)}: where time goes`,
    body: [
      kindHeader(kind.kind, "time"),
      h(
        "div",
        { class: "chips" },
        rangeControl(range),
        exactFilter({ names: kind.names, fields }),
        Object.entries(filters).map(appliedFilter),
      ),
      picture(store, kind, filters, range),
    ],
  };
}
