// Pieces that several views are made of.

import { nameOf, standing, toneOf } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink } from "../route.js";
import { SIGNS } from "../states.js";
import { age, preciseTime } from "../time.js";
import { number } from "../words.js";

export const sign = (tone) => h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, SIGNS[tone]);
export const badge = (word, tone) => h("span", { class: `badge ${tone}` }, sign(tone), word);
export const stateBadge = (kind, state) => badge(state, toneOf(kind, state));
export const quiet = (...text) => h("span", { class: "quiet" }, text);
export const note = (...text) => h("p", { class: "note" }, text);
export const waiting = () => h("p", { class: "note loading" }, "Loading…");
export const named = (entity, name = nameOf(entity)) => h("a", { href: entityLink(entity.id) }, name);
export const errorText = (text) => text && h("span", { class: "error clipped" }, text);
export const since = (time, now) => h("time", { title: `${preciseTime(time)} UTC` }, age(time, now));

export function stateOf(entity) {
  const { word, tone } = standing(entity);
  return h("span", {}, badge(word, tone), entity.reason && [" ", quiet(entity.reason)]);
}

export function titleBar(title, ...controls) {
  return h("div", { class: "title-bar" }, h("h1", {}, title), controls);
}

export function section(title, count, ...body) {
  const tally = count !== null && [" ", h("span", { class: "count" }, number(count))];
  return h("section", { key: title, "aria-label": title }, h("h2", {}, title, tally), body);
}

/**
 * `columns` maps each heading to a function that gives an item's cell. It may also be an array of such pairs, each with
 * its `th` as a third part if it has its own.
 */
export function table(items, columns, keyOf = (item) => item.id) {
  const cells = Array.isArray(columns) ? columns : Object.entries(columns);
  const heads = cells.map(([title, , head]) => head || h("th", { scope: "col" }, title));
  const row = (item) => cells.map(([title, cell]) => h("td", { "data-title": title }, cell(item)));
  const rows = items.map((item) => h("tr", { key: keyOf(item) }, row(item)));
  return h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows));
}

export function disclosure(summary, ...body) {
  return h("details", {}, h("summary", {}, summary), body);
}
