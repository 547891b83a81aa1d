// The entities of one kind. The server filters, orders, counts and pages them.

import { kindLabel, kindOf } from "../catalog.js";
import { get } from "../data/api.js";
import { h } from "../dom.js";
import { particularsOf } from "../domains/particulars.js";
import { kindHeader } from "../parts/kind_header.js";
import { orLast } from "../parts/last_answer.js";
import { filtersOf, listFilters, statesOf } from "../parts/list_filters.js";
import { listTable, orderOf } from "../parts/list_table.js";
import { PAGE_SIZE, pageOf, pager } from "../parts/pager.js";
import { note, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { SECOND } from "../time.js";

// The change feed would begin by sending the whole kind.
const PACE = { every: 2 * SECOND };
const MOST_MEMBERS = 5_000;

/** One page. If its rows show their members, such as a pipeline's cores, those come with it. */
function rowsOf(store, filters, params) {
  const order = orderOf(params) === "name" ? null : orderOf(params);
  const asked = { ...filters, order, limit: PAGE_SIZE, cursor: pageOf(params).cursor };
  const { members: kind } = particularsOf(filters.kind);
  const load = async (signal) => {
    const page = await get("entities", asked, signal);
    const stream = page.items.map((entity) => entity.id);
    const ofPage = { kind, stream, closed: false, at: filters.at, limit: MOST_MEMBERS };
    const members = kind && stream.length ? await get("entities", ofPage, signal) : { items: [] };
    return { ...page, members, params };
  };
  return store.poll(["rows", asked], load, PACE);
}

function totalOf({ totals }, params) {
  const chosen = Object.entries(totals).filter(([state]) => !params.state || statesOf(params).includes(state));
  return chosen.reduce((sum, [, count]) => sum + count, 0);
}

function nothing(kind, params) {
  const things = kindLabel(kind).toLowerCase();
  const { at, order, kind: _, ...filters } = params;
  if (Object.keys(filters).length) {
    return note(`No ${things} match. `, h("a", { href: link("list", { kind }) }, "Clear the filters"));
  }
  return note(at ? `There were no ${things} then.` : `There are no ${things} yet. They appear as their events arrive.`);
}

export function listView(store, params) {
  const kind = kindOf(params.kind);
  const filters = filtersOf(params, store);
  const freshRows = rowsOf(store, filters, params);
  // Of every state, so that each chip says what a click on it would give.
  const freshCounts = store.get("entities", { ...filters, state: null, total: true, limit: 1 }, PACE);
  const [rows, isOutdated] = orLast(`rows ${kind.kind}`, freshRows);
  const [counts] = orLast(`counts ${kind.kind}`, freshCounts);
  const total = freshCounts && totalOf(freshCounts, params);
  const drawn = () =>
    rows.items.length
      ? [pager(kind.kind, rows, total), listTable(kind, rows, params, store.now), pager(kind.kind, rows, total, true)]
      : nothing(kind.kind, rows.params);
  const list = h("div", { class: "results", "aria-busy": String(isOutdated) }, rows ? drawn() : waiting());
  const body = [kindHeader(kind.kind, "list"), listFilters(kind, params, counts), list];
  return { title: kindLabel(kind.kind), body };
}
