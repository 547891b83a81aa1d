// What is particular to pipelines and their cores.

import { standing } from "../catalog.js";
import { h } from "../dom.js";
import { errorText, quiet, sign } from "../parts/widgets.js";
import { entityLink } from "../route.js";
import { severity } from "../states.js";
import { number } from "../words.js";

const CORES_IN_A_ROW = 16;

const byNumber = (a, b) => a.core - b.core;
const worstFirst = (a, b) => severity(standing(b).tone) - severity(standing(a).tone) || byNumber(a, b);

export function errorOf({ detail: { error } }) {
  return error && [error.error_kind, error.node, error.message].filter(Boolean).join(": ");
}

function cell(core) {
  const { word, tone } = standing(core);
  const title = `Core ${core.core}: ${word}`;
  // The pipeline's own view links to each, which spares the keyboard a stop for each here.
  const attributes = { key: core.id, class: `cell ${tone}`, href: entityLink(core.id), title, tabindex: -1 };
  return h("a", { ...attributes, "aria-label": title }, sign(tone), core.core);
}

/** Of many cores it keeps the worst. The words beside it count them all. */
function coreGrid(cores) {
  const sorted = cores.toSorted(worstFirst);
  const cells = sorted.slice(0, CORES_IN_A_ROW).sort(byNumber).map(cell);
  const counts = [...Map.groupBy(sorted, (core) => standing(core).word)];
  return [
    h("div", { class: "cells" }, cells, cores.length > cells.length && quiet("…")),
    h("p", { class: "quiet" }, counts.map(([word, same]) => `${number(same.length)} ${word}`).join(" · ")),
  ];
}

function cores(pipeline, { members, isCut }) {
  if (pipeline.closed) return null;
  const broken = members.find((core) => standing(core).tone === "bad" && core.detail.error);
  return h(
    "div",
    { class: "summary" },
    members.length > 0 && coreGrid(members),
    isCut && quiet("Some cores may be left out."),
    !pipeline.ready && h("p", {}, pipeline.conditions?.at(-1).message),
    broken && errorText(`Core ${broken.core}: ${errorOf(broken)}`),
  );
}

export const PIPELINE = {
  pipeline: { members: "core", columns: { Cores: cores } },
  core: { fields: ["generation"], columns: { Error: (core) => errorText(errorOf(core)) } },
};
