// The title of a kind's views, and the tabs between them.

import { kindLabel, kindOf, pick } from "../catalog.js";
import { h } from "../dom.js";
import { currentRoute, link } from "../route.js";
import { titleBar } from "./widgets.js";

const TABS = { list: "List", timeline: "Timeline", time: "Where time goes" };

/** `kind` is a kind's name, and `view` is one of the tabs. Filters on naming fields go along to the others. */
export function kindHeader(kind, view) {
  const { names, fields } = kindOf(kind);
  const filters = pick(currentRoute().params, [...names, ...fields]);
  const tab = ([name, text]) =>
    h("a", { href: link(name, { kind, ...filters }), "aria-current": name === view && "page" }, text);
  const tabs = h("nav", { class: "joined", "aria-label": "Views of this kind" }, Object.entries(TABS).map(tab));
  return titleBar(kindLabel(kind), tabs);
}
