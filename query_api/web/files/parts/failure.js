// What is known of why a run, a pod or one of their parts went wrong.

import { standing } from "../catalog.js";
import { h } from "../dom.js";
import { errorOf } from "../domains/pipeline.js";
import { counted } from "../words.js";
import { section } from "./widgets.js";

function lastExit({ name, restarts, last_exit: exit }) {
  const how = `${exit.reason || "ended"}, exit code ${exit.exit_code}`;
  return `Container ${name}: ${how}${restarts ? `, after ${counted(restarts, "restart")}` : ""}`;
}

/** Short statements, the most telling first. */
export function causesOf(entity) {
  const { detail } = entity;
  const crashed = (detail.containers ?? []).filter(
    ({ last_exit: exit }) => exit?.exit_code || exit?.reason === "OOMKilled",
  );
  const failedFlows = Object.keys(detail.flows ?? {}).filter((flow) => detail.flows[flow] === "failed");
  return [
    detail.first_failed_step && `First failed step: ${detail.first_failed_step}`,
    entity.kind === "core" ? errorOf(entity) : detail.error,
    detail.return_code && `Exit code ${detail.return_code}`,
    ...failedFlows.filter((flow) => `flow:${flow}` !== detail.first_failed_step).map((flow) => `Flow ${flow} failed`),
    ...crashed.map(lastExit),
    ["dead_lettered", "failed", "pending", "abandoned"].includes(detail.cleanup) && `Its cleanup is ${detail.cleanup}`,
  ].filter(Boolean);
}

export function failureSection(entity) {
  const { tone } = standing(entity);
  const isBad = tone === "bad" || tone === "warn";
  const lines = [isBad && entity.reason, ...causesOf(entity), isBad && entity.detail.message].filter(Boolean);
  const log = entity.detail.error_log;
  if (!lines.length && !log) return null;
  const other = entity.detail.interrupted ? "Interruption" : entity.state === "unknown" && "No known end";
  return section(
    other || "Failure",
    null,
    h(
      "div",
      { class: `card ${other ? "idle" : "bad"}` },
      lines.map((line, place) => h("p", {}, place ? line : h("strong", {}, line))),
      log && h("pre", { tabindex: 0 }, log),
    ),
  );
}
