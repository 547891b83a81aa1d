// Plugin runs, pods and emulator runs.

import { pick } from "../catalog.js";
import { h } from "../dom.js";
import { choice, cutNote, exactBox, filterBox, matching } from "../parts/narrowing.js";
import { MOST_RUNS, runTable } from "../parts/run_table.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { linkWith } from "../route.js";
import { DAY, HOUR, MINUTE, iso } from "../time.js";

const SPANS = new Map(Object.entries({ "15m": 15 * MINUTE, "1h": HOUR, "1d": DAY, "7d": 7 * DAY }));
const RUNS = new Map([
  ["plugin_run", { field: "node", failed: { state: "failed" } }],
  ["pod", { field: "namespace", failed: { state: "failed" } }],
  ["emulator_run", { field: "namespace", failed: { outcome: "failed" } }],
]);

function load(store, kind, params) {
  const { field, failed } = RUNS.get(kind);
  const names = params[field] ? pick(params, [field]) : {};
  if (params.show === "open") {
    const open = store.open([kind], names);
    return open && { items: open[kind], next: open.isCut };
  }
  const within = SPANS.has(params.within) ? params.within : "1h";
  const from = params.within === "all" ? null : store.at ? iso(store.now - SPANS.get(within)) : `-${within}`;
  const filters = { ...names, ...(params.show === "failed" && failed), from, at: store.at };
  return store.list("entities", { kind, ...filters }, MOST_RUNS);
}

function list(store, runs, params) {
  const isCancelled = (run) => run.kind === "plugin_run" && run.detail.interrupted;
  const found = matching(runs.items, params).filter((run) => params.show !== "failed" || !isCancelled(run));
  const isWindowed = params.within !== "all" && params.show !== "open";
  const widen = isWindowed && h("a", { href: linkWith({ within: "all" }) }, "Look through all of history");
  return [
    cutNote(runs.next, "The latest may be missing: choose a shorter time, or an exact name."),
    found.length ? runTable(found, 100, store.now) : note("None matches. ", widen),
  ];
}

export function runsView(store, params) {
  const kind = RUNS.has(params.kind) ? params.kind : "plugin_run";
  const runs = load(store, kind, params);
  const bar = titleBar(
    "Runs",
    choice(
      "Kind",
      "kind",
      { "Plugin runs": null, Pods: "pod", "Emulator runs": "emulator_run" },
      { node: null, namespace: null },
    ),
    choice("Show", "show", { All: null, "Under way": "open", Failed: "failed" }),
    params.show !== "open" &&
      choice("Within", "within", { "15m": "15m", "1h": null, "1d": "1d", "7d": "7d", Ever: "all" }),
    exactBox(params, RUNS.get(kind).field),
    filterBox(params),
  );
  return { title: "Runs", body: [bar, runs ? list(store, runs, params) : waiting()] };
}
