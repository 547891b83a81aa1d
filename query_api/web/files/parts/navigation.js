// The links to every view and every kind. On a narrow screen they are behind a button.

import { kindLabel, kinds } from "../catalog.js";
import { h } from "../dom.js";
import { link } from "../route.js";
import { heading } from "../words.js";

const VIEWS = { "": "Overview", findings: "Findings", "dead-letters": "Dead letters" };

let openOn = null; // the address at which the menu was opened, so that following a link closes it

/** Built-in lifecycles that share a topic belong together. A declared one has a heading if it has several kinds. */
function groupOf({ lifecycle, declared, topic }) {
  if (!declared) return topic ? heading(topic) : "Phaseline";
  return kinds().filter((other) => other.lifecycle === lifecycle).length > 1 ? heading(lifecycle) : "Declared";
}

const rank = ({ declared, topic }) => (declared ? 0 : topic ? 1 : 2);

export function menuButton(redraw) {
  if (openOn !== location.hash) openOn = null;
  const onclick = () => {
    openOn = openOn === null ? location.hash : null;
    redraw();
    if (openOn !== null) document.querySelector("#navigation a").focus();
  };
  const attributes = { class: "menu", "aria-expanded": String(openOn !== null), "aria-controls": "navigation" };
  return h("button", { ...attributes, onclick }, "Menu");
}

export function navigation({ view, params }) {
  const shownKind = view !== "findings" && params.kind;
  const entry = (text, href, isCurrent) =>
    h("li", { key: text }, h("a", { href, "aria-current": isCurrent && "page" }, text));
  const kindEntry = ({ kind }) => entry(kindLabel(kind), link("list", { kind }), kind === shownKind);
  const group = ([name, members]) =>
    h(
      "div",
      { key: name },
      h("p", { "aria-hidden": "true" }, name),
      h("ul", { "aria-label": name }, members.map(kindEntry)),
    );
  const ranked = kinds().toSorted((a, b) => rank(a) - rank(b));
  const { used = [], unused = [] } = Object.groupBy(ranked, (each) => (each.has_data ? "used" : "unused"));
  const views = Object.entries(VIEWS).map(([name, text]) => entry(text, link(name), name === view));
  return h(
    "nav",
    { id: "navigation", class: openOn === location.hash && "opened", "aria-label": "Views" },
    h("div", {}, h("ul", {}, views)),
    [...Map.groupBy(used, groupOf)].map(group),
    unused.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `No data yet (${unused.length})`),
        h("ul", {}, unused.map(kindEntry)),
      ),
  );
}
