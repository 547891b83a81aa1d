// The events about an entity in the range, each told in words.

import { toneOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { entityLink, linkWith } from "../route.js";
import { justAfter, millis, preciseTime } from "../time.js";
import { heading, number, spaced } from "../words.js";
import { facts } from "./facts.js";
import { rangeAround } from "./range.js";
import { family } from "./relations.js";
import { badge, disclosure, note, quiet, section, waiting } from "./widgets.js";

const EVENTS_PER_PAGE = 25;
const MOST_NAMED = 3;

const unescaped = (name) => decodeURIComponent(name.replaceAll("~", "%"));

/** A move has only an id: that of a stream, and for a member also a word for its kind and its own name. */
function moverOf(id, event) {
  const [lifecycle, ...parts] = id.split(".");
  const kinds = family(lifecycle);
  if (!kinds.length) return { name: heading(lifecycle) };
  const [word, own] = parts.slice(kinds[0].names.length);
  const { kind } = kinds.find((each) => each.kind === word || each.kind.endsWith(`_${word}`)) ?? kinds[0];
  // The name of an emulator run's member starts with that run's id.
  const member = own && unescaped(lifecycle === "workflow" ? own.replace(/^.*?~2F/, "") : own);
  const name = member || (kind === "pod" && event.name);
  return { kind, name: name ? `${heading(word ?? kind)} ${name}` : `The ${spaced(kind)}` };
}

function subject({ id, name }, entity) {
  return id === entity.id ? `The ${spaced(entity.kind)}` : h("a", { href: entityLink(id) }, name);
}

/** The moves are all alike, but for who made them. */
function moveSentence(moves, entity) {
  const [{ kind, previous, state, reason, estimated }] = moves;
  const left = moves.length - MOST_NAMED;
  return h(
    "p",
    {},
    moves.slice(0, MOST_NAMED).map((move, place) => [place > 0 && ", ", subject(move, entity)]),
    left > 0 && ` and ${number(left)} more`,
    previous === null ? " began as " : previous === state ? " stayed " : ` went from ${previous} to `,
    badge(state, toneOf(kind, state)),
    reason && ` because of ${reason}`,
    estimated && quiet(" (time estimated)"),
  );
}

function plainSentence({ type, core, phase, step, outcome, reason }) {
  const gist = [phase, step, outcome, reason].filter(Boolean).join(", ");
  const what = gist ? `${type} (${gist})` : type;
  const told = Number.isInteger(core) ? `Core ${core} reported ${what}` : `${what} was reported`;
  return h("p", {}, told, quiet(", with no change of state"));
}

function sentences(event, entity) {
  const moves = event.transitions.map((move) => ({ ...move, ...moverOf(move.id, event) }));
  const alike = Map.groupBy(moves, (move) => JSON.stringify([move.kind, move.previous, move.state, move.reason]));
  // The events of a workload, a node or a plugin run include those of its pods.
  const isOfOtherPod = event.stream.startsWith("pod.") && event.stream !== entity.id;
  const pod = isOfOtherPod && h("a", { href: entityLink(event.stream) }, `Pod ${event.name ?? event.uid}`);
  const changes = event.changes.join("; ");
  const said = event.error?.message || event.message;
  return [
    [...alike.values()].map((same) => moveSentence(same, entity)),
    changes && h("p", {}, pod && [pod, ": "], changes),
    !changes && !moves.length && plainSentence(event),
    event.anomalies.map((anomaly) => h("p", {}, badge("flagged", "warn"), " ", anomaly)),
    said && !changes.includes(said) && h("p", { class: "clipped quiet" }, `“${said}”`),
  ];
}

function eventItem(event, entity) {
  const { time, type, stream, topic, transitions, anomalies, changes, ...fields } = event;
  return h(
    "li",
    { key: `${time} ${stream} ${event.event_id}` },
    h("time", { class: "quiet" }, preciseTime(time)),
    h("div", { class: "told" }, sentences(event, entity)),
    disclosure(type, facts(fields)),
  );
}

export function eventsSection(store, entity, range, { cursor }) {
  const to = store.at && !range.isPinned ? justAfter(store.at) : range.filters.to;
  const asked = { id: entity.id, order: "desc", from: range.filters.from, to, limit: EVENTS_PER_PAGE, cursor };
  const page = store.get("timeline", asked, PROMPT);
  const events = page?.items.filter((event) => !store.at || event.time <= store.at) ?? [];
  const around = events.length > 0 && rangeAround(millis(events.at(-1).time), millis(events[0].time), range.now);
  const links = [
    cursor && h("a", { key: "latest", href: linkWith({ cursor: null }) }, "Latest events"),
    page?.next && h("a", { key: "older", href: linkWith({ cursor: page.next }) }, "Older events"),
    around && h("a", { key: "zoom", href: linkWith(around) }, "Zoom to these events"),
  ];
  const list = h(
    "ol",
    { class: "card events" },
    events.map((event) => eventItem(event, entity)),
  );
  return section(
    "Events, the latest first",
    null,
    events.length ? list : page ? note("Nothing was reported in this range. Zoom out to see more.") : waiting(),
    h("p", { key: "pages", class: "note page-links" }, links),
  );
}
