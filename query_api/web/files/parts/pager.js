// Goes through a list page by page. In the address, `cursor` is the page's number, a dot, and the API's cursor.

import { kindLabel } from "../catalog.js";
import { h } from "../dom.js";
import { go } from "../route.js";
import { number } from "../words.js";

export const PAGE_SIZE = 50;

// The API's cursors lead only forward, so this has the way back from each page that was reached from another.
const cameFrom = new Map();

export function pageOf(params) {
  const [, place, cursor] = /^(\d{1,9})\.(.+)$/.exec(params.cursor ?? "") ?? [];
  return { place: Number(place ?? 1), cursor: cursor ?? params.cursor };
}

/** The one under the list has only the buttons, and leads to the top of the next page. */
export function pager(kind, { items, next, params }, total, isUnder = false) {
  const { place } = pageOf(params);
  const isOnlyPage = place === 1 && !next;
  if (isOnlyPage) return !isUnder && h("p", { class: "pager" }, h("strong", {}, kindLabel(kind, items.length)));
  const before = (place - 1) * PAGE_SIZE;
  const following = next && `${place + 1}.${next}`;
  const button = (text, cursor, isPossible) => {
    const onclick = () => {
      if (text === "Next") cameFrom.set(following, params.cursor ?? null);
      go({ cursor });
      if (isUnder) scrollTo(0, 0);
    };
    return h("button", { disabled: !isPossible, onclick }, text);
  };
  const span = `${number(before + 1)} to ${number(before + items.length)}`;
  return h(
    "p",
    { key: isUnder, class: "pager" },
    h("span", {}, !isUnder && [span, total !== undefined && [" of ", h("strong", {}, kindLabel(kind, total))]]),
    h(
      "span",
      { class: "joined" },
      button("First", null, place > 1),
      button("Previous", cameFrom.get(params.cursor) ?? null, place === 2 || cameFrom.has(params.cursor)),
      button("Next", following, Boolean(next)),
    ),
  );
}
