// What an installation with no events shows.

import { addressOf } from "../data/api.js";
import { session } from "../data/session.js";
import { h } from "../dom.js";
import { copyable, phaseline, shellWord } from "../parts/copy.js";
import { note } from "../parts/widgets.js";
import { iso } from "../time.js";

// It stays the same between drawings, so that the command can be selected.
const OPENED = iso(Math.floor(Date.now() / 1000) * 1000);

function firstEvents() {
  const names = '"engine": "edge", "group": "logs", "pipeline": "main", "core": 0';
  const event = (type) => `\n  {"time": "${OPENED}", "type": "${type}", ${names}}`;
  const token = session.token ? ' --oauth2-bearer "$PHASELINE_TOKEN"' : "";
  const address = shellWord(addressOf("events/pipeline"));
  return `curl --fail-with-body ${address}${token} --json '[${["Admitted", "Ready"].map(event)}]'`;
}

export function welcome() {
  const way = (title, text, ...commands) => [
    h("h2", {}, title),
    h("p", {}, text),
    h("div", { class: "copyables" }, commands),
  ];
  return h(
    "div",
    { class: "card welcome" },
    h("h1", {}, "No events yet"),
    session.token && note("The commands that send events need a write token in the variable PHASELINE_TOKEN."),
    way(
      "Try it",
      "Start a pipeline with one core, or a whole simulated fleet. It appears here within seconds.",
      copyable("Send events", firstEvents()),
      copyable("Simulate", phaseline("simulate")),
    ),
    way(
      "Declare a lifecycle of your own",
      "Phaseline follows anything that has states, such as orders, jobs or devices. Draft a declaration from a CSV " +
        "event log, start the server with it, and import the log. It then has its own lists and charts here.",
      copyable("Draft", "phaseline lifecycles suggest events.csv --lifecycle order > phaseline.yaml"),
      copyable("Start", "phaseline up --config phaseline.yaml"),
      copyable("Import", phaseline("import", "events.csv", "--lifecycle", "order")),
    ),
    way(
      "Watch a running system",
      "There are collectors for Kubernetes, Waggle, Temporal and dataflow engines.",
      copyable("List them", "phaseline collect --help"),
    ),
  );
}
