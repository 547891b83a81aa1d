// How long an entity spent in each state in the range.

import { kindLabel, kindOf, toneOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { currentRoute, link } from "../route.js";
import { duration } from "../time.js";
import { number } from "../words.js";
import { membersOf } from "./relations.js";
import { badge, note, section, table, waiting } from "./widgets.js";

function stateTable(kind, rows) {
  const { states } = kindOf(kind);
  const total = rows.reduce((sum, row) => sum + Number(row.time_ns), 0);
  const share = ({ state, time_ns: time }) => {
    const part = (100 * Number(time)) / total;
    const meter = h("span", { class: `meter ${toneOf(kind, state)}` }, h("span", { style: { width: `${part}%` } }));
    return h("span", { class: "metered" }, meter, part < 0.1 ? "<0.1%" : `${Number(part.toFixed(1))}%`);
  };
  const columns = {
    State: ({ state }) => badge(state, toneOf(kind, state)),
    Time: (row) => row.time_ns > 0 && duration(Number(row.time_ns) / 1e6),
    Share: (row) => row.time_ns > 0 && share(row),
    "Times entered": (row) => number(row.entered),
  };
  const sorted = rows.toSorted((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
  return table(sorted, columns, ({ state }) => state);
}

export function stateTimesSection(store, entity, range) {
  const answer = store.get("stats/states", { kind: entity.kind, id: entity.id, ...range.filters }, PROMPT);
  if (answer && !answer.items.length) return null;
  const { from, to } = currentRoute().params;
  const when = range.isChosen ? { from, to } : range.filters;
  const ofMembers = ({ kind, filters }) =>
    h("a", { href: link("time", { kind, ...filters, ...when }) }, kindLabel(kind).toLowerCase());
  const links = membersOf(entity).flatMap((relation, place) => [place > 0 && ", ", ofMembers(relation)]);
  return section(
    "Time in each state",
    null,
    answer ? stateTable(entity.kind, answer.items) : waiting(),
    links.length > 0 && note("See also where the time goes for its ", links, "."),
  );
}
