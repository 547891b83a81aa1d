// What is particular to the lists of plugins, their runs and their goals.

import { h } from "../dom.js";
import { badge, stateBadge } from "../parts/widgets.js";
import { link } from "../route.js";
import { isFailing } from "../states.js";
import { number } from "../words.js";
import { INTERRUPTED, RUN_COLUMNS } from "./runs.js";

function lastOutcome(plugin) {
  const { last_outcome: outcome, consecutive_failures: failures } = plugin.detail;
  if (isFailing(plugin)) return badge(`${number(failures)} failed`, "bad");
  return outcome && stateBadge("plugin_run", outcome);
}

const more = ({ node, goal, plugin }) => [
  h("a", { href: link("list", { kind: "plugin_run", node, goal, plugin }) }, "Runs"),
  " · ",
  h("a", { href: link("timeline", { kind: "plugin", node }) }, "Timeline"),
];

export const PLUGIN = {
  plugin: {
    fields: ["goal"],
    columns: { "Last outcome": lastOutcome, See: more },
    choices: [["Outcome", "failing", { "Any outcome": null, Failing: "true" }]],
  },
  plugin_run: { columns: RUN_COLUMNS, choices: [INTERRUPTED] },
  goal: { title: "name" },
};
