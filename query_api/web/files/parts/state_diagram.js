// A kind's states as boxes with their counts and times, and the moves between them as arrows.

import { h, svg } from "../dom.js";
import { duration } from "../time.js";
import { counted, number } from "../words.js";
import { layOut } from "./diagram_layout.js";
import { badge, note, sign } from "./widgets.js";

const MOST_STATES = 256; // As many as can be declared. A kind that declares none may have more.
const MOST_ARROWS = 400;
const MOST_UNSEEN = 24;
const UNITS_IN_A_REM = 14;
const LEAST_SCALE = 0.8; // Below this it scrolls.
const START = { width: 64, height: 26 };
const [BOX_HEIGHT, LINE_HEIGHT] = [50, 18];
const KEY = { indirect: "Skips states, or is not in the rules", illegal: "✕ Illegal, so it was refused" };

function staysText({ isEnd, entered, time, median, p95 }) {
  if (median !== null) return `median ${duration(median)} · p95 ${duration(p95)}`;
  if (isEnd) return `an end · ${number(entered)} in this range`;
  return time || entered ? "no stay has ended" : "no stay in this range";
}

function stateBox(state, refused, { listLink, when }) {
  const { name, tone, isEnd, count } = state;
  const tally = `${number(count)} ${isEnd ? "in all" : when}`;
  return h(
    "div",
    { class: `state-box ${tone}${isEnd ? " end" : ""}`, role: "group", "aria-label": name },
    h(
      "div",
      {},
      sign(tone),
      h("strong", { title: name }, name),
      h("a", { href: listLink(name), "aria-label": `${tally}: ${name}` }, tally),
    ),
    h("div", { class: "quiet" }, staysText(state)),
    refused > 0 && h("div", { class: "refused" }, `✕ ${counted(refused, "illegal event")}`),
  );
}

function drawnArrow({ move, label: text }, { path, tip, label }, busiest) {
  const { previous, state, manner, count } = move;
  const weight = 1.2 + (manner === "usual" ? 1.6 * Math.sqrt(count / busiest) : 0.3);
  return svg(
    "g",
    { key: JSON.stringify([previous, state, manner]), class: `move ${manner}` },
    svg("title", {}, `${previous ?? "Start"} → ${state}: ${text}`),
    svg("path", { class: "line", d: path, "stroke-width": weight.toFixed(2) }),
    svg("path", { d: "M0,0 l-8,-4.5 v9 z", transform: `translate(${tip.x} ${tip.y}) rotate(${tip.angle})` }),
    svg("rect", { x: label.x - label.width / 2, y: label.y - 8, width: label.width, height: 16 }),
    svg("text", { x: label.x, y: label.y }, text),
  );
}

function keyOf(arrows) {
  const sample = (manner) =>
    svg("svg", { class: `move ${manner}`, "aria-hidden": "true" }, svg("path", { class: "line", d: "M0,5 h28" }));
  const used = Object.entries(KEY).filter(([manner]) => arrows.some(({ move }) => move.manner === manner));
  return used.map(([manner, meaning]) => h("p", { key: manner, class: "note move-key" }, sample(manner), meaning));
}

function unseenNote(unseen) {
  const more = unseen.length > MOST_UNSEEN && `and ${number(unseen.length - MOST_UNSEEN)} more`;
  const badges = unseen.slice(0, MOST_UNSEEN).map(({ name, tone }) => badge(name, tone));
  return unseen.length > 0 && h("p", { key: "unseen", class: "note unseen" }, "Not seen:", badges, more);
}

/** `links` has `listLink(state)`, and `when`, which is the word for the time that the counts are of. */
export function stateDiagram(states, moves, links) {
  const seen = states.filter((state) => state.isSeen);
  const hasStart = moves.some((move) => move.previous === null);
  const rows = [...(hasStart ? [{ name: null }] : []), ...seen.slice(0, MOST_STATES)];
  const rowOf = new Map(rows.map(({ name }, row) => [name, row]));
  const drawable = moves.filter((it) => it.previous !== it.state && rowOf.has(it.previous) && rowOf.has(it.state));
  // The busiest are drawn last, and so lie on top where arrows share a track.
  const arrows = drawable
    .slice(0, MOST_ARROWS)
    .map((move) => {
      const label = `${move.illegal ? "✕ " : ""}${number(move.count)}`;
      return { move, label, from: rowOf.get(move.previous), to: rowOf.get(move.state) };
    })
    .sort((a, b) => b.move.illegal - a.move.illegal || a.move.count - b.move.count);
  const aimless = moves.filter((move) => move.illegal && !rowOf.has(move.state));
  const refused = rows.map(({ name }) => aimless.reduce((sum, it) => sum + (it.previous === name) * it.count, 0));
  const sizes = rows.map(({ name }, row) =>
    name === null ? START : { height: BOX_HEIGHT + !!refused[row] * LINE_HEIGHT },
  );

  const { width, height, boxes, routes } = layOut(sizes, arrows);
  const busiest = Math.max(...arrows.map(({ move }) => move.count));
  const content = (state, row) =>
    state.name === null ? h("div", { class: "start" }, "Start") : stateBox(state, refused[row], links);
  const rems = width / UNITS_IN_A_REM;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style: { maxWidth: `${rems}rem`, minWidth: `${LEAST_SCALE * rems}rem` } },
    svg(
      "g",
      { "aria-hidden": "true" },
      arrows.map((arrow, place) => drawnArrow(arrow, routes[place], busiest)),
    ),
    rows.map((state, row) =>
      svg("foreignObject", { key: JSON.stringify(state.name), ...boxes[row] }, content(state, row)),
    ),
  );
  return h(
    "div",
    { class: "card" },
    h("div", { class: "diagram" }, drawing),
    keyOf(arrows),
    seen.length > MOST_STATES && note(`The first ${MOST_STATES} of ${counted(seen.length, "state")} are drawn.`),
    drawable.length > MOST_ARROWS &&
      note(`${MOST_ARROWS} of ${counted(drawable.length, "move")} are drawn. The table has all.`),
    unseenNote(states.filter((state) => !state.isSeen)),
  );
}
