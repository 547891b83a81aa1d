// Plugins, by the node that they run on.

import { h } from "../dom.js";
import { capped, choice, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { badge, cards, named, note, quiet, since, stateOf, titleBar, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { isFailing } from "../states.js";
import { inNaturalOrder, number } from "../words.js";

function nodeCard({ node, plugins, failing }, now) {
  const row = (plugin) =>
    h(
      "li",
      { key: plugin.id },
      h(
        "span",
        { title: `Goal ${plugin.goal}` },
        named(plugin, plugin.plugin),
        isFailing(plugin) && [" ", badge(`${number(plugin.detail.consecutive_failures)} failed`, "bad")],
      ),
      stateOf(plugin),
      quiet(since(plugin.since, now)),
    );
  const sorted = plugins.toSorted((a, b) => isFailing(b) - isFailing(a) || inNaturalOrder(a.plugin, b.plugin));
  const links = [
    h("a", { href: link("runs", { node }) }, "Runs"),
    " · ",
    h("a", { href: link("timeline", { kind: "plugin", node }) }, "Timeline"),
  ];
  return h(
    "article",
    { key: node, class: `card ${failing ? "bad" : ""}`, "aria-label": node },
    h("div", { class: "card-head" }, h("h3", {}, node), h("span", {}, links)),
    capped(sorted, 12, (shown) => h("ul", { class: "rows" }, shown.map(row))),
  );
}

function list(store, open, params) {
  const found = matching(
    open.plugin.filter((plugin) => params.show !== "failing" || isFailing(plugin)),
    params,
  );
  if (!found.length) return note(open.plugin.length ? "No plugin matches." : "There are no plugins.");
  const nodes = [...Map.groupBy(found, (plugin) => plugin.node)]
    .map(([node, plugins]) => ({ node, plugins, failing: plugins.some(isFailing) }))
    .sort((a, b) => b.failing - a.failing || inNaturalOrder(a.node, b.node));
  return [cutNote(open.isCut), capped(nodes, 24, (shown) => cards(shown.map((node) => nodeCard(node, store.now))))];
}

export function pluginsView(store, params) {
  const open = store.open(["plugin"]);
  const bar = titleBar("Plugins by node", choice("Show", "show", { All: null, Failing: "failing" }), filterBox(params));
  return { title: "Plugins", body: [bar, open ? list(store, open, params) : waiting()] };
}
