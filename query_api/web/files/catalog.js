// What kinds of entity there are, as /lifecycles tells it. No view is drawn before it has come.

import { isPodInTrouble, isUnreadyPod } from "./states.js";
import { counted, heading, spaced } from "./words.js";

const PACE = { every: 5_000 };
const PAGE_TONES = { bad: "bad", warning: "warn", busy: "busy", good: "good", none: "idle" };
const WAITING = /^(pending|queued)$/i;
// An emulator run's outcome is shown in place of its state. Every outcome that is not here is a failure.
const OUTCOMES = new Map(Object.entries({ completed: "done", canceled: "idle" }));

let byName = new Map();

/** Gives whether it is known. It is read again and again, and the last answer stands meanwhile. */
export function followCatalog(store) {
  // A table of moves grows as the square of the states, and only one view needs one.
  const answer = store.get("lifecycles", { moves: false }, PACE);
  if (answer) byName = new Map(answer.items.map((item) => [item.kind, item]));
  return byName.size > 0;
}

export const kinds = () => [...byName.values()];
export const kindOf = (name) => byName.get(name);

/** "Plugin runs" as a title, or with a count "3 plugin runs". */
export function kindLabel(kind, count) {
  return count === undefined ? heading(plural(spaced(kind))) : counted(count, spaced(kind), plural(spaced(kind)));
}

const plural = (noun) => noun.replace(/(?<=[^aeiou])y$/, "ie").replace(/(s|x|ch|sh)$/, "$1e") + "s";

export const isGiven = (value) => value !== null && value !== undefined && value !== "";
export const pick = (entity, fields) => Object.fromEntries(fields.map((field) => [field, entity[field]]));
export const streamOf = (entity) => pick(entity, kindOf(entity.kind)?.names ?? []);
export const streamKey = (entity) => JSON.stringify(streamOf(entity));
export const holderOf = (lease) => lease.holder_workflow_id || lease.holder_run_id || lease.lease;

export function nameOf(entity) {
  const parts = (kindOf(entity.kind)?.shown_as ?? []).map((field) => entity[field]).filter(isGiven);
  return parts.join(" / ") || entity.id;
}

/** One of the tones in states.js. A good end is "done", so that it does not look as if it were still under way. */
export function toneOf(kind, state) {
  const { tones = {}, ends = [] } = kindOf(kind) ?? {};
  if (!Object.hasOwn(tones, state)) return kind === "emulator_run" ? (OUTCOMES.get(state) ?? "bad") : "idle";
  if (tones[state] === "good" && ends.includes(state)) return "done";
  return tones[state] === "none" && WAITING.test(state) ? "waiting" : PAGE_TONES[tones[state]];
}

/** The word and tone that tell an entity best, which for some kinds is more than the state. */
export function standing(entity) {
  if (entity.retired) return { word: `${entity.state}, retired`, tone: "idle" };
  if (entity.detail?.interrupted) return { word: "interrupted", tone: "idle" };
  if (entity.detail?.overdue) return { word: `${entity.state}, overdue`, tone: "warn" };
  if (isPodInTrouble(entity)) return { word: entity.state, tone: "warn" };
  if (isUnreadyPod(entity)) return { word: "not ready", tone: "busy" };
  const word = (entity.kind === "emulator_run" && entity.outcome) || entity.state;
  return { word, tone: toneOf(entity.kind, word) };
}
