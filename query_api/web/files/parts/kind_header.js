// The title of a kind's views, and the tabs between them.

import { kindLabel, kindOf, pick } from "../catalog.js";
import { h } from "../dom.js";
import { currentRoute, link } from "../route.js";
import { sharedSettings } from "./view_settings.js";
import { titleBar } from "./widgets.js";

const TABS = { list: "List", timeline: "Timeline", time: "Where time goes" };

/** `kind` is a kind's name, and `view` is one of the tabs. What another tab also takes goes along to it. */
export function kindHeader(kind, view) {
  const { names, fields } = kindOf(kind);
  const tab = ([name, text]) => {
    const kept = pick(currentRoute().params, [...names, ...fields, ...sharedSettings(view, name)]);
    return h("a", { href: link(name, { kind, ...kept }), "aria-current": name === view && "page" }, text);
  };
  const tabs = h("nav", { class: "joined", "aria-label": "Views of this kind" }, Object.entries(TABS).map(tab));
  return titleBar(kindLabel(kind), tabs);
}
