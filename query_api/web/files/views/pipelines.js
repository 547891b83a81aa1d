// Every pipeline that is not deleted.

import { capped, choice, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { inOrderOfConcern, pipelineCards } from "../parts/pipeline_cards.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { isNotReady } from "../states.js";

function list(store, open, params) {
  const wanted = open.pipeline.filter((pipeline) => params.show !== "not-ready" || isNotReady(pipeline));
  const found = inOrderOfConcern(matching(wanted, params));
  if (!found.length) return note(open.pipeline.length ? "No pipeline matches." : "There are no pipelines.");
  return [cutNote(open.isCut), capped(found, 48, (shown) => pipelineCards(shown, open.core, store.now))];
}

export function pipelinesView(store, params) {
  const open = store.open(["pipeline", "core"]);
  const bar = titleBar("Pipelines", choice("Show", "show", { All: null, "Not ready": "not-ready" }), filterBox(params));
  return { title: "Pipelines", body: [bar, open ? list(store, open, params) : waiting()] };
}
