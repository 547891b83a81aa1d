// Reads history as stays. A stay has a `state` and its `tone`, and `from` and `to` in milliseconds.

import { pick, toneOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { justAfter, millis } from "../time.js";

const MOST_ROWS = 10_000;
export const PROBES = {
  readyz: { title: "Readiness", word: "ready" },
  livez: { title: "Liveness", word: "live" },
};

/** `{stays, isCut}`. Nothing is known after the time that is shown, so a stay that goes on ends there. */
function read(store, path, filters, range, looksOf) {
  const to = store.at && !range.isPinned ? justAfter(store.at) : range.filters.to;
  const answer = store.list(path, { ...filters, from: range.filters.from, to }, MOST_ROWS, PROMPT);
  const stay = (row) => {
    const isOngoing = !row.closed && (!row.end || (Boolean(store.at) && row.end > store.at));
    const from = millis(row.start);
    const end = row.closed ? from : Math.max(from, isOngoing ? store.now : millis(row.end));
    return { ...row, ...looksOf(row), from, to: end, isOngoing };
  };
  const begun = answer?.items.filter((row) => !store.at || row.start <= store.at);
  return answer && { stays: begun.map(stay), isCut: Boolean(answer.next) };
}

/** Several answers as one, once all have come. */
export function together(answers) {
  if (answers.includes(undefined)) return undefined;
  return { stays: answers.flatMap(({ stays }) => stays), isCut: answers.some(({ isCut }) => isCut) };
}

function stateLooks({ kind, state, closed, outcome, interrupted }) {
  // Every emulator run ends as `closed`, and only its outcome says how.
  const word = (kind === "emulator_run" && closed && outcome) || state;
  return interrupted ? { state: "interrupted", tone: "idle" } : { state: word, tone: toneOf(kind, word) };
}

/** A pod stays `running` through a crash loop, so its troubles are drawn over its states. */
function withTroubles(store, found, filters, range) {
  const names = pick(filters, ["id", "cluster", "namespace", "workload", "node"]);
  const looks = ({ trouble }) => ({ kind: "pod", state: trouble, tone: trouble === "NotReady" ? "busy" : "warn" });
  const troubles = read(store, "pod-troubles", names, range, looks);
  const ids = new Set(found?.stays.map(({ id }) => id));
  return together([found, troubles && { ...troubles, stays: troubles.stays.filter(({ id }) => ids.has(id)) }]);
}

/** `filters` has one `kind`. */
export function staysOf(store, filters, range) {
  const found = read(store, "intervals", filters, range, stateLooks);
  return filters.kind === "pod" ? withTroubles(store, found, filters, range) : found;
}

/** The word and tone of a verdict. */
export function verdictLooks({ probe, passed, status }) {
  const state = `${passed ? "" : "not "}${PROBES[probe].word}`;
  if (status === "unknown") return { state: `unknown, was ${state}`, tone: "warn" };
  return { state, tone: passed ? "good" : "bad" };
}

export const verdictsOf = (store, id, probe, range) => read(store, "verdicts", { id, probe }, range, verdictLooks);
