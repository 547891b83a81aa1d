// Filters and caps, which keep a view small however many entities there are. Their settings are in the URL.

import { h } from "../dom.js";
import { adjust, currentRoute, linkWith } from "../route.js";
import { number } from "../words.js";
import { note } from "./widgets.js";

export function filterBox(params, label = "Filter") {
  const oninput = (event) => adjust({ q: event.currentTarget.value || null, pages: null, cursor: null });
  return h("input", { type: "search", "aria-label": label, placeholder: label, value: params.q ?? "", oninput });
}

/** Links that set one parameter. `options` maps each label to a value, and null is the default. */
export function choice(label, name, options, alsoChanges = {}, chosen = currentRoute().params[name] ?? null) {
  const option = ([text, value]) => {
    const href = linkWith({ [name]: value, pages: null, ...alsoChanges });
    return h("a", { href, "aria-current": value === chosen && "true" }, text);
  };
  return h(
    "span",
    { key: name, class: "joined", role: "group", "aria-label": label },
    Object.entries(options).map(option),
  );
}

export const pagesOf = (params) => Math.max(1, Number.parseInt(params.pages) || 1);

/** Draws the first items, and a link to this view with more of them. */
export function capped(items, size, draw) {
  const pages = pagesOf(currentRoute().params);
  const shown = items.slice(0, size * pages);
  const more = h("a", { href: linkWith({ pages: pages + 1 }) }, "Show more");
  return [
    draw(shown),
    shown.length < items.length && note(`${number(shown.length)} of ${number(items.length)} shown. `, more),
  ];
}

export function cutNote(isCut, advice) {
  return (
    isCut && h("p", { key: "cut", class: "notice warn" }, `▲ There are more than this page reads at once. ${advice}`)
  );
}
