// The whole fleet in little, beside what is wrong with it.

import { nameOf, standing } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { SIGNS, isFailing, severity } from "../states.js";
import { inNaturalOrder, number } from "../words.js";
import { capped } from "./narrowing.js";
import { readiness } from "./pipeline_cards.js";
import { poolCard } from "./pool_card.js";
import { badge, quiet, section } from "./widgets.js";

const MOST_DOTS = 120;

const pluginStanding = (plugin) => (isFailing(plugin) ? { word: "failing", tone: "bad" } : standing(plugin));

function dots(judged) {
  const dot = ({ entity, word, tone }) => {
    const attributes = { key: entity.id, href: entityLink(entity.id), title: `${nameOf(entity)}: ${word}` };
    return h("a", { ...attributes, class: `cell dot ${tone}`, tabindex: -1 }, SIGNS[tone]);
  };
  const inSteadyOrder = judged.toSorted((a, b) => inNaturalOrder(a.entity.id, b.entity.id));
  return h("div", { class: "cells", "aria-hidden": "true" }, inSteadyOrder.map(dot));
}

function shares(groups) {
  const part = (same) => h("span", { class: `bar ${same[0].tone}`, style: { flexGrow: same.length } });
  return h("div", { class: "shares", "aria-hidden": "true" }, groups.map(part));
}

/** A dot for each entity, or where they are too many, a bar of shares. */
function census(title, href, entities, judge) {
  if (!entities.length) return null;
  const judged = entities.map((entity) => ({ entity, ...judge(entity) }));
  const groups = [...Map.groupBy(judged, ({ word }) => word).values()];
  groups.sort(([a], [b]) => severity(b.tone) - severity(a.tone) || inNaturalOrder(a.word, b.word));
  return h(
    "article",
    { key: title, class: "card", "aria-label": title },
    h("div", { class: "card-head" }, h("h3", {}, h("a", { href }, title)), quiet(number(entities.length))),
    judged.length > MOST_DOTS ? shares(groups) : dots(judged),
    h(
      "p",
      { class: "cells" },
      groups.map((same) => badge(`${number(same.length)} ${same[0].word}`, same[0].tone)),
    ),
  );
}

function podStanding(pod) {
  const { word, tone } = standing(pod);
  return { word: tone === "warn" ? "in trouble" : word, tone };
}

export function fleet(open) {
  return section(
    "Fleet",
    null,
    h(
      "div",
      { class: "stack" },
      census("Pipelines", link("pipelines"), open.pipeline, readiness),
      census("Cores", link("pipelines"), open.core, standing),
      census("Plugins", link("plugins"), open.plugin, pluginStanding),
      census("Workloads", link("cluster"), open.workload, standing),
      census("Nodes", link("cluster", { kind: "node" }), open.node, standing),
      census("Pods", link("runs", { kind: "pod", show: "open" }), open.pod, podStanding),
      capped(open.pool, 3, (pools) => pools.map((pool) => poolCard(pool)), link("pools")),
    ),
  );
}
