// The header's box that searches everything.

import { h } from "../dom.js";
import { adjust, goTo } from "../route.js";

const box = () => document.querySelector(".search input");

let wantsFirstMatch = false;

/** Enter may come before the answer does, so this is also called after each drawing. */
export function focusWantedMatch() {
  const results = wantsFirstMatch && document.querySelector("main [aria-busy=false]");
  if (!results) return;
  wantsFirstMatch = false;
  if (document.activeElement === box()) results.querySelector(".match a")?.focus();
}

export function searchBox({ view, params }) {
  const isSearching = view === "search";
  // Only the first letter is a step for the Back button.
  const oninput = ({ currentTarget: { value: q } }) => {
    wantsFirstMatch = false;
    if (isSearching) adjust({ q: q || null });
    else goTo("search", { q });
  };
  const onkeydown = (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing || !isSearching) return;
    event.preventDefault();
    wantsFirstMatch = true;
    focusWantedMatch();
  };
  const looks = { type: "search", placeholder: "Search names and errors", autocomplete: "off", spellcheck: "false" };
  const named = { "aria-label": "Search everything", "aria-keyshortcuts": "/" };
  return h(
    "div",
    { class: "search", role: "search" },
    h("input", { ...looks, ...named, value: (isSearching && params.q) || "", oninput, onkeydown }),
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

export function focusSearchOnSlash(event) {
  const isTyping = event.target.matches("input, select, textarea");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey || !box()) return;
  event.preventDefault();
  box().focus();
  box().select();
}
