// What the lists of plugin runs, pods and emulator runs share.

import { h } from "../dom.js";
import { causesOf } from "../parts/failure.js";
import { duration, millis } from "../time.js";

// Its start or its end may not have been seen.
const hasLength = (run) => run.closed && run.state !== "unknown" && run.since > run.opened;
const cause = (run) => run.detail.error_log?.trim().split("\n").at(-1) || causesOf(run)[0];

export const RUN_COLUMNS = {
  Took: (run) => hasLength(run) && duration(millis(run.since) - millis(run.opened)),
  Cause: (run) => cause(run) && h("span", { class: "clipped" }, cause(run)),
};
export const INTERRUPTED = ["Interrupted", "interrupted", { "With interrupted": null, Without: "false" }];
