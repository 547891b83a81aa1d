// The header's box that searches everything.

import { h } from "../dom.js";
import { adjust, goTo } from "../route.js";

const box = () => document.querySelector(".search input");

export function searchBox({ view, params }) {
  const isSearching = view === "search";
  // Only the first letter is a step for the Back button.
  const oninput = ({ currentTarget: { value: q } }) => (isSearching ? adjust({ q: q || null }) : goTo("search", { q }));
  const onkeydown = (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing || !isSearching) return;
    event.preventDefault();
    document.querySelector("main [aria-busy=false] .match a")?.focus();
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
