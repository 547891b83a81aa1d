// Why a pipeline is or is not ready and live.

import { streamOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { counted } from "../words.js";
import { capped } from "./narrowing.js";
import { coreGrid, errorOf, worstFirst } from "./pipeline_cards.js";
import { badge, cards, named, section, since, stateOf, table, waiting } from "./widgets.js";

const MOST_CORES = 1024;
const MOST_NAMED = 12;
const ORIGINS = {
  default: "the default policy",
  config: "a policy of the config file",
  engine: "the engine's own policy",
};

function verdictCard(title, word, verdict) {
  if (!verdict) return h("article", { class: "card" }, h("h3", {}, title), waiting());
  const { passed, status, message, reason, rule, counts, failing } = verdict;
  const answer = passed ? word : `not ${word}`;
  const [text, tone] = status === "unknown" ? [`unknown, was ${answer}`, "warn"] : [answer, passed ? "good" : "bad"];
  const culprits = failing.slice(0, MOST_NAMED).map((core) => `core ${core.core} is ${core.state}`);
  const others = failing.length > MOST_NAMED ? ` and ${failing.length - MOST_NAMED} more` : "";
  return h(
    "article",
    { class: `card ${tone}`, "aria-label": title },
    h("div", { class: "card-head" }, h("h3", {}, title), badge(text, tone)),
    h("p", {}, passed ? message : h("strong", {}, message)),
    failing.length > 0 && h("p", {}, `Not counted: ${culprits.join(", ")}${others}.`),
    counts.unheard > 0 && h("p", {}, `Not yet heard from: ${counted(counts.unheard, "expected core")}.`),
    h("p", { class: "quiet" }, `${reason}, under ${ORIGINS[rule.policy]}.`),
  );
}

export function pipelineSections(store, pipeline) {
  const probe = (path) => store.get(path, { ...streamOf(pipeline), at: store.at }, PROMPT);
  const cores = store.open(["pipeline", "core"], streamOf(pipeline))?.core;
  const columns = {
    Core: (core) => named(core, `Core ${core.core}`),
    State: stateOf,
    For: (core) => since(core.since, store.now),
    Generation: (core) => [String(core.generation), core.delete_pending && ", to be deleted"],
    Error: (core) => core.detail.error && h("span", { class: "error" }, errorOf(core)),
  };
  const sorted = cores?.toSorted((a, b) => worstFirst(a, b) || a.core - b.core);
  return [
    section(
      "Verdict",
      null,
      cards([verdictCard("Readiness", "ready", probe("readyz")), verdictCard("Liveness", "live", probe("livez"))]),
    ),
    section(
      "Cores",
      cores?.length ?? null,
      cores ? [coreGrid(cores, MOST_CORES), capped(sorted, 16, (shown) => table(shown, columns))] : waiting(),
    ),
  ];
}
