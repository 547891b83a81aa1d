// Links from an entity to the others of its story.

import { kindLabel, pick } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { link } from "../route.js";
import { heading, inNaturalOrder } from "../words.js";
import { shortName } from "./lane_dealing.js";
import { membersOf, neighboursOf } from "./relations.js";
import { named, note, section, stateOf, waiting } from "./widgets.js";

const MOST_OF_A_KIND = 8;

/** `when` narrows what is shown here. The link to the list leaves it out. */
function lookUp(store, { kind, filters }, when) {
  const asked = { kind, ...filters, ...when, at: store.at, order: "-since", limit: MOST_OF_A_KIND };
  const { items, next } = store.get("entities", asked, PROMPT) ?? {};
  return { kind, items, hasMore: Boolean(next), list: link("list", { kind, ...filters }) };
}

function group({ kind, items, hasMore, list, isOfMembers }) {
  const name = (other) => (isOfMembers ? named(other, shortName(other)) : named(other));
  const row = (other) => h("li", { key: other.id }, name(other), stateOf(other));
  const sorted = hasMore ? items : items?.toSorted((a, b) => a.closed - b.closed || inNaturalOrder(a.id, b.id));
  const title = isOfMembers || items.length > 1 ? kindLabel(kind) : heading(kind);
  const all = (isOfMembers || hasMore) && h("a", { href: list }, `All its ${kindLabel(kind).toLowerCase()}`);
  return h(
    "div",
    { key: list, class: "card" },
    h("div", { class: "card-head" }, h("h3", {}, title), all),
    items?.length ? h("ul", { class: "rows" }, sorted.map(row)) : items ? note("None in this range.") : waiting(),
    hasMore && note(`These ${items.length} changed last.`),
  );
}

/** `linked` are those that the timeline route joins to it, such as a plugin run's pod. Members are of the range. */
export function relatedSection(store, entity, linked, range) {
  // A name may have been used before, by something that had ended when this began.
  const neighbours = neighboursOf(entity).map((relation) =>
    lookUp(store, relation, { from: relation.kind === "node" || relation.kind === "workload" ? entity.opened : null }),
  );
  const joined = [...Map.groupBy(linked, ({ kind }) => kind)].map(([kind, others]) =>
    lookUp(store, { kind, filters: pick(entity, ["goal", "plugin", "run"]) }, { id: others.map(({ id }) => id) }),
  );
  const members = membersOf(entity).map((relation) => lookUp(store, relation, range.filters));
  const groups = [
    ...[...neighbours, ...joined].filter(({ items }) => items?.length > 0),
    ...members.map((found) => ({ ...found, isOfMembers: true })),
  ];
  return groups.length > 0 && section("Related", null, groups.map(group));
}
