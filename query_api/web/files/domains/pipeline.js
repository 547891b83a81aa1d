// What is particular to the lists of pipelines and cores.

import { standing } from "../catalog.js";
import { h } from "../dom.js";
import { coreGrid, errorOf } from "../parts/pipeline_cards.js";
import { errorText, quiet } from "../parts/widgets.js";

const CORES_IN_A_ROW = 8;

function cores(pipeline, { members, isCut }) {
  if (pipeline.closed) return null;
  const broken = members.find((core) => standing(core).tone === "bad" && core.detail.error);
  return h(
    "div",
    { class: "summary" },
    members.length > 0 && coreGrid(members, CORES_IN_A_ROW),
    isCut && quiet("Some cores may be left out."),
    !pipeline.ready && h("p", {}, pipeline.conditions.at(-1).message),
    broken && errorText(`Core ${broken.core}: ${errorOf(broken)}`),
  );
}

export const PIPELINE = {
  pipeline: { members: "core", columns: { Cores: cores } },
  core: { fields: ["generation"], columns: { Error: (core) => errorText(errorOf(core)) } },
};
