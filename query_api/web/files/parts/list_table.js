// The rows of a list: what every kind has, and the columns that its domain adds.

import { isGiven, nameOf, streamKey } from "../catalog.js";
import { h } from "../dom.js";
import { particularsOf } from "../domains/particulars.js";
import { entityLink, linkWith } from "../route.js";
import { heading, spaced } from "../words.js";
import { highlighted } from "./highlight.js";
import { badge, since, stateOf, table } from "./widgets.js";

const LONGEST_UNBROKEN = 24;

// A name would otherwise wrap at each hyphen.
const classOf = (role, text) => (String(text).length > LONGEST_UNBROKEN ? role : `${role} unbroken`);

export const orderOf = (params) => params.order ?? "-since";

/** A heading that orders the list by its column. A second click reverses it, if `orders` has two. */
function sortable(title, orders, params) {
  const current = orders.indexOf(orderOf(params));
  const next = orders[(current + 1) % orders.length];
  const href = linkWith({ order: next === orderOf({}) ? null : next, cursor: null });
  const way = current >= 0 && (orders[current].startsWith("-") ? "descending" : "ascending");
  const arrow = h("span", { "aria-hidden": "true" }, { descending: "↓", ascending: "↑" }[way] ?? "↕");
  return h("th", { scope: "col", class: "sortable", "aria-sort": way }, h("a", { href }, title, arrow));
}

function valueCell(field, params) {
  return ({ [field]: value }) => {
    if (!isGiven(value)) return null;
    const href = linkWith({ [field]: value, cursor: null });
    const attributes = { class: classOf("value", value), href, title: `Show only this ${spaced(field)}` };
    return h("a", attributes, highlighted(value, params.q));
  };
}

function nameCell(field, params) {
  return (entity) => {
    const own = typeof entity[field] === "number" ? `${spaced(field)} ${entity[field]}` : entity[field];
    const text = own || nameOf(entity);
    const attributes = { class: classOf("name", text), href: entityLink(entity.id), "aria-label": nameOf(entity) };
    return h("a", attributes, highlighted(text, params.q));
  };
}

function readinessCell({ closed, retired, ready, live, stale }) {
  // A Job has no verdict, and while history is not answering, another row may have none.
  if (closed || typeof ready !== "boolean") return null;
  if (retired) return badge("retired", "idle");
  const word = ready ? "ready" : "not ready";
  const verdict = stale ? badge(`unknown, was ${word}`, "warn") : badge(word, ready ? "good" : "bad");
  return [verdict, !live && [" ", badge("not live", "bad")]];
}

export function listTable(kind, { items, members }, params, now) {
  const particulars = particularsOf(kind.kind);
  const { title = kind.shown_as.at(-1), fields = kind.declared ? kind.fields : [] } = particulars;
  const others = [...new Set([...kind.shown_as, ...fields])].filter((field) => field !== title);
  const membersOf = Map.groupBy(members.items, streamKey);
  const context = (entity) => ({ now, members: membersOf.get(streamKey(entity)) ?? [], isCut: Boolean(members.next) });
  const own = Object.entries(particulars.columns ?? {}).map(([name, cell]) => [name, (it) => cell(it, context(it))]);
  const ago = (time) => (entity) => h("span", { class: "age" }, since(entity[time], now), " ago");
  const name = heading(kind.kind);
  const columns = [
    [name, nameCell(title, params), !particulars.isUnorderedByName && ["name"]],
    ...others.map((field) => [heading(field), valueCell(field, params)]),
    ["State", stateOf],
    ...(kind.probes ? [["Readiness", readinessCell]] : []),
    ...own,
    ["Changed", ago("since"), ["-since", "since"]],
    ["First seen", ago("opened"), ["-opened", "opened"]],
  ];
  const headed = columns.map(([text, cell, orders]) => [text, cell, orders && sortable(text, orders, params)]);
  return h("div", { class: "list" }, table(items, headed));
}
