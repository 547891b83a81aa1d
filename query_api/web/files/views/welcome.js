// What an installation with no events shows.

import { addressOf } from "../data/api.js";
import { session } from "../data/session.js";
import { h } from "../dom.js";
import { iso } from "../time.js";

// It stays the same between drawings, so that the command can be selected.
const OPENED = iso(Math.floor(Date.now() / 1000) * 1000);

export function welcome() {
  const names = '"engine": "edge", "group": "logs", "pipeline": "main", "core": 0';
  const event = (type) => `\n  {"time": "${OPENED}", "type": "${type}", ${names}}`;
  const url = addressOf("events/pipeline").replaceAll("'", "%27");
  const token = session.token ? ' --oauth2-bearer "$PHASELINE_TOKEN"' : "";
  const command = `curl '${url}'${token} --json '[${["Admitted", "Ready"].map(event)}]'`;
  const way = (text, code) => h("li", {}, h("code", {}, code), ` ${text}`);
  return h(
    "div",
    { class: "card welcome" },
    h("h1", {}, "No events yet"),
    h("p", {}, "Send a first one. This starts a pipeline with one core, and it appears here at once:"),
    h("pre", { tabindex: 0 }, command),
    h("p", {}, "Or bring data from elsewhere:"),
    h(
      "ul",
      {},
      way("sends a simulated fleet.", "phaseline simulate"),
      way("reads exports of Kubernetes, Waggle, Temporal and dataflow engines.", "phaseline import FILE"),
      way("lists the running systems that it can watch.", "phaseline collect --help"),
    ),
  );
}
