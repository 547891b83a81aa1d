// The events about an entity, with what each did.

import { kinds } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink } from "../route.js";
import { preciseTime } from "../time.js";
import { facts } from "./facts.js";
import { badge, disclosure, quiet, stateBadge, table } from "./widgets.js";

function moveBadge({ id, state }) {
  const fitting = kinds().find(({ lifecycle, states }) => id.startsWith(`${lifecycle}.`) && states.includes(state));
  return stateBadge(fitting?.kind, state);
}

/** The entity's own moves, or else those of its parts. */
function effects(event, id) {
  const own = event.transitions.filter((move) => move.id === id);
  const moves = new Map((own.length ? own : event.transitions).map((move) => [`${move.previous} ${move.state}`, move]));
  return [
    event.changes?.map((change) => h("div", {}, change)),
    [...moves.values()].map((move) => h("div", {}, move.previous && quiet(`${move.previous} → `), moveBadge(move))),
    event.anomalies.map((anomaly) => h("div", {}, badge("flagged", "warn"), " ", anomaly)),
  ];
}

function record({ time, type, stream, topic, transitions, anomalies, changes, ...fields }) {
  const core = Number.isInteger(fields.core) && `core ${fields.core}`;
  const gist = [core, fields.phase, fields.step, fields.outcome, fields.reason, fields.error?.message, fields.message];
  return disclosure(gist.filter(Boolean).join(" · ").slice(0, 200) || quiet("Fields"), facts(fields));
}

/** A workload's or a node's events include those of its pods. */
function whose(event, id) {
  if (!/^(workload|node)\./.test(id) || !event.stream.startsWith("pod.")) return null;
  return h("div", {}, h("a", { href: entityLink(event.stream) }, event.name ?? event.uid));
}

export function eventTable(events, id) {
  const columns = {
    "Time, UTC": (event) => h("time", {}, preciseTime(event.time)),
    Event: (event) => [h("strong", {}, event.type), whose(event, id)],
    Effect: (event) => effects(event, id),
    Details: record,
  };
  return table(events, columns, (event) => `${event.time} ${event.event_id}`);
}
