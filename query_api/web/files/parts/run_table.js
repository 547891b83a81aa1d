// Plugin runs, pods or emulator runs, the latest change first.

import { h } from "../dom.js";
import { duration, latestFirst, millis } from "../time.js";
import { causesOf } from "./failure.js";
import { capped } from "./narrowing.js";
import { named, since, stateOf, table } from "./widgets.js";

export const MOST_RUNS = 5_000;

// Its start or its end may not have been seen.
const hasLength = (run) => run.closed && run.state !== "unknown" && run.since > run.opened;
const cause = (run) => run.detail.error_log?.trim().split("\n").at(-1) || causesOf(run)[0];

export const RUN_COLUMNS = {
  Took: (run) => hasLength(run) && duration(millis(run.since) - millis(run.opened)),
  Cause: (run) => cause(run) && h("span", { class: "clipped" }, cause(run)),
};
export const INTERRUPTED = ["Interrupted", "interrupted", { "With interrupted": null, Without: "false" }];

export function runTable(runs, size, now) {
  const columns = {
    Name: named,
    State: stateOf,
    Changed: (run) => [since(run.since, now), " ago"],
    ...RUN_COLUMNS,
  };
  return capped(runs.toSorted(latestFirst), size, (shown) => table(shown, columns));
}
