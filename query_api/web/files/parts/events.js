// The events about an entity, with what each did.

import { h } from "../dom.js";
import { preciseTime } from "../time.js";
import { facts } from "./facts.js";
import { badge, disclosure, quiet, table } from "./widgets.js";

/** The entity's own moves, or else those of its parts. */
function effects(event, id) {
  const own = event.transitions.filter((move) => move.id === id);
  const moves = new Map((own.length ? own : event.transitions).map((move) => [`${move.previous} ${move.state}`, move]));
  return [
    [...moves.values()].map((move) => h("div", {}, move.previous && quiet(`${move.previous} → `), badge(move.state))),
    event.anomalies.map((anomaly) => h("div", {}, badge("flagged", "warn"), " ", anomaly)),
  ];
}

function record({ time, type, stream, topic, transitions, anomalies, ...fields }) {
  const core = Number.isInteger(fields.core) && `core ${fields.core}`;
  const gist = [core, fields.phase, fields.step, fields.outcome, fields.reason, fields.error?.message, fields.message];
  return disclosure(gist.filter(Boolean).join(" · ").slice(0, 200) || quiet("Fields"), facts(fields));
}

export function eventTable(events, id) {
  const columns = {
    "Time, UTC": (event) => h("time", {}, preciseTime(event.time)),
    Event: (event) => h("strong", {}, event.type),
    Effect: (event) => effects(event, id),
    Details: record,
  };
  return table(events, columns, (event) => `${event.time} ${event.event_id}`);
}
