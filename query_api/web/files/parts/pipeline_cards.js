// A pipeline at a glance: its verdict, the reason, and a grid of its cores.

import { nameOf, standing } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink } from "../route.js";
import { severity } from "../states.js";
import { inNaturalOrder, number } from "../words.js";
import { badge, cards, named, quiet, sign, since } from "./widgets.js";

const CORES_ON_A_CARD = 32;

const byNumber = (a, b) => a.core - b.core;
export const worstFirst = (a, b) => severity(standing(b).tone) - severity(standing(a).tone);

/** Those that are not ready come first. */
export function inOrderOfConcern(pipelines) {
  const concern = (each) => (each.retired ? 0 : each.ready ? 1 + each.stale : 3 + severity(standing(each).tone));
  return pipelines.toSorted((a, b) => concern(b) - concern(a) || inNaturalOrder(a.id, b.id));
}

export function readiness(pipeline) {
  const word = pipeline.ready ? "ready" : "not ready";
  if (pipeline.retired) return { word: "retired", tone: "idle" };
  if (pipeline.stale) return { word: `unknown, was ${word}`, tone: "warn" };
  return { word, tone: pipeline.ready ? "good" : "bad" };
}

export function errorOf({ detail: { error } }) {
  return error && [error.error_kind, error.node, error.message].filter(Boolean).join(": ");
}

/** With more than `most` cores, it keeps the worst. The line under it counts them all. */
export function coreGrid(cores, most) {
  const cell = (core) => {
    const { word, tone } = standing(core);
    const title = `Core ${core.core}: ${word}`;
    // The pipeline's own view has them in a table, which spares the keyboard a stop for each.
    const attributes = { key: core.id, class: `cell ${tone}`, href: entityLink(core.id), title, tabindex: -1 };
    return h("a", { ...attributes, "aria-label": title }, sign(tone), core.core);
  };
  const sorted = cores.toSorted((a, b) => worstFirst(a, b) || byNumber(a, b));
  const counts = [...Map.groupBy(sorted, (core) => standing(core).word)];
  return [
    h("div", { class: "cells" }, sorted.slice(0, most).sort(byNumber).map(cell), cores.length > most && quiet("…")),
    h("p", { class: "quiet" }, counts.map(([word, same]) => `${number(same.length)} ${word}`).join(" · ")),
  ];
}

function card(pipeline, cores, now) {
  const { word, tone } = readiness(pipeline);
  const broken = cores.find((core) => standing(core).tone === "bad" && core.detail.error);
  return h(
    "article",
    { key: pipeline.id, class: `card ${tone}`, "aria-label": nameOf(pipeline) },
    h("div", { class: "card-head" }, h("h3", {}, named(pipeline)), badge(word, tone)),
    h("p", {}, h("strong", {}, pipeline.state), " for ", since(pipeline.since, now), !pipeline.live && ", not live"),
    coreGrid(cores, CORES_ON_A_CARD),
    h("p", { class: pipeline.ready && "quiet" }, pipeline.conditions.at(-1).message),
    broken && h("p", { class: "error" }, `Core ${broken.core}: ${errorOf(broken)}`),
  );
}

export function pipelineCards(pipelines, cores, now) {
  const coresOf = Map.groupBy(cores, (core) => core.id.slice(0, core.id.lastIndexOf(".core.")));
  return cards(pipelines.map((pipeline) => card(pipeline, coresOf.get(pipeline.id) ?? [], now)));
}
