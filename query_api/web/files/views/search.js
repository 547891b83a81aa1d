// What a search finds, by kind.

import { isGiven, kindLabel, kindOf, nameOf, standing } from "../catalog.js";
import { h } from "../dom.js";
import { excerpt, hasMatch, highlighted } from "../parts/highlight.js";
import { orLast } from "../parts/last_answer.js";
import { badge, named, note, quiet, section, since, titleBar } from "../parts/widgets.js";
import { link } from "../route.js";
import { counted, spaced } from "../words.js";

const HELP = "Type a part of a name, a state, a reason or an error. With several words, all must occur.";

/** The naming fields that match and are no part of its name. */
function otherMatches(entity, q) {
  const { names, fields, shown_as: shown } = kindOf(entity.kind);
  const hidden = [...names, ...fields].filter((field) => !shown.includes(field) && isGiven(entity[field]));
  const unexplained = q.split(/[\s/]+/).filter((word) => !hasMatch(nameOf(entity), word));
  const matching = hidden.filter((field) => hasMatch(entity[field], unexplained.join(" ")));
  return matching.map((field) => h("p", {}, quiet(`${spaced(field)} `), highlighted(entity[field], q)));
}

function match({ entity, error }, q, now) {
  const { word, tone } = standing(entity);
  return h(
    "li",
    { key: entity.id, class: "match" },
    h(
      "div",
      {},
      named(entity, highlighted(nameOf(entity), q)),
      otherMatches(entity, q),
      error && h("p", { class: "clipped said" }, excerpt(error, q)),
    ),
    h("span", {}, badge(word, tone), entity.reason && [" ", quiet(highlighted(entity.reason, q))]),
    quiet(since(entity.since, now), " ago"),
  );
}

function group({ kind, total, matches }, q, now) {
  const all = h("a", { href: link("list", { kind, q }) }, `List ${total > 1 ? "all " : ""}${kindLabel(kind, total)}`);
  const rows = matches.map((each) => match(each, q, now));
  return section(kindLabel(kind), total, h("ul", { class: "card rows matches" }, rows), h("p", {}, all));
}

function results({ items, q }, now) {
  const known = items.filter(({ kind }) => kindOf(kind));
  const total = known.reduce((sum, each) => sum + each.total, 0);
  const summary = total ? `${counted(total, "match", "matches")} for “${q}”.` : `Nothing matches “${q}”. ${HELP}`;
  return [h("p", { class: "note", "aria-live": "polite" }, summary), known.map((each) => group(each, q, now))];
}

export function searchView(store, params) {
  const q = params.q?.trim();
  if (!q) return { title: "Search", body: [titleBar("Search"), note(HELP)] };
  const fresh = store.get("entities/search", { q, at: store.at });
  const [answer, isOutdated] = orLast("search", fresh && { ...fresh, q });
  const found = answer ? results(answer, store.now) : h("p", { class: "note loading" }, "Searching…");
  const body = h("div", { class: "results", "aria-busy": String(isOutdated) }, found);
  return { title: `${q} · Search`, body: [titleBar("Search"), body] };
}
