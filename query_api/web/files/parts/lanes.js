// Draws stays in states as bars along a time axis. A lane is `{key, label, href, stays, isMain}`.

import { h } from "../dom.js";
import { SIGNS, severity } from "../states.js";
import { DAY, HOUR, MINUTE, SECOND, duration, preciseTime } from "../time.js";
import { zoomGestures } from "./zoom.js";

const COLUMNS = 300;
const MOST_BARS = 1_500;
const NARROWEST_LABEL = 0.03;
const LAST_LABEL = 0.93; // One further right would be cut off.
const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180, 365, 3650].map((count) => count * DAY),
].sort((a, b) => a - b);

const share = (time, { from, to }) => Math.min(1, Math.max(0, (time - from) / (to - from)));
const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`;

function ticks(range) {
  const step = STEPS.find((each) => (range.to - range.from) / each <= 8) ?? STEPS.at(-1);
  const [start, end] = step < SECOND ? [14, 23] : step < MINUTE ? [11, 19] : step < DAY ? [11, 16] : [0, 10];
  const marks = [];
  for (let time = Math.ceil(range.from / step) * step; time < range.to; time += step) {
    const text = new Date(time).toISOString();
    const label = time % DAY ? text.slice(start, end) : text.slice(0, 10);
    const left = share(time, range);
    marks.push(h("span", { class: "tick", style: { left: percent(left) } }, left < LAST_LABEL && label));
  }
  return marks;
}

/** 0 for every tone that tells of no trouble. */
export const troubleOf = ({ tone }) => Math.max(0, severity(tone) - severity("busy"));
const outranks = (a, b) => (troubleOf(a) - troubleOf(b) || a.to - a.from - (b.to - b.from)) > 0;

/** Of stays too short to tell apart, a column keeps the worst, so a brief failure always shows, or else the longest. */
function thinned(stays, range) {
  const column = (time) => Math.floor(share(time, range) * COLUMNS);
  const drawn = new Map();
  for (const stay of stays.filter(({ from, to }) => to >= range.from && from <= range.to)) {
    const isBrief = (share(stay.to, range) - share(stay.from, range)) * COLUMNS < 1;
    const place = isBrief ? `${column(stay.from)} ${stay.closed}` : stay;
    const rival = drawn.get(place);
    if (!rival || outranks(stay, rival)) drawn.set(place, stay);
  }
  return [...drawn.values()].sort((a, b) => a.from - b.from);
}

function bar(stay, laneLabel, range, linkOf) {
  const { tone } = stay;
  const [left, right] = [share(stay.from, range), share(stay.to, range)];
  const length = !stay.closed && `${duration(stay.to - stay.from)}${stay.isOngoing ? " so far" : ""}`;
  const when = `${stay.estimated ? "about " : ""}${preciseTime(stay.start)} UTC`;
  return h(
    "a",
    {
      key: `${stay.id} ${stay.start} ${stay.state}`,
      class: `${stay.closed ? "mark" : "bar"} ${tone}`,
      style: { left: percent(left), width: stay.closed ? "" : percent(right - left) },
      href: linkOf(stay),
      tabindex: -1,
      draggable: "false",
      "aria-label": [stay.name ?? laneLabel, stay.state, stay.reason, length, when].filter(Boolean).join(" · "),
    },
    stay.closed ? SIGNS[tone] : right - left > NARROWEST_LABEL && h("span", {}, stay.label ?? stay.state),
  );
}

// Tab goes from lane to lane, and the arrows go along one.
function stepAlong(event) {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || event.metaKey) return;
  const stops = [...event.currentTarget.querySelectorAll("a, .lane-name")];
  stops.at((stops.indexOf(document.activeElement) + direction) % stops.length).focus();
  event.preventDefault();
}

function legend(lanes) {
  const states = new Map(lanes.flatMap((lane) => lane.stays).map((stay) => [`${stay.state} ${stay.tone}`, stay]));
  const looks = Map.groupBy(states.values(), (stay) => `${stay.closed ? "mark" : "bar"} ${stay.tone}`);
  const entry = ([look, stays]) => {
    const sample = h("span", { class: look }, stays[0].closed && SIGNS[stays[0].tone]);
    return h(
      "li",
      {},
      sample,
      stays
        .map((stay) => stay.state)
        .sort()
        .join(" · "),
    );
  };
  return h("ul", { class: "legend" }, [...looks].sort(([a], [b]) => a.localeCompare(b)).map(entry));
}

/** How many lanes to draw at a time: fewer, the more crowded they are. */
export function lanesPerPage(lanes, most) {
  let bars = 0;
  const tooMany = lanes.findIndex((lane) => (bars += Math.min(lane.stays.length, 2 * COLUMNS)) > MOST_BARS);
  return tooMany < 0 ? most : Math.max(1, Math.min(most, tooMany));
}

/** `linkOf` gives the address that a stay leads to. */
export function laneChart(lanes, range, linkOf) {
  const lane = ({ key, label, href, stays, isMain }) =>
    h(
      "div",
      { key, class: `lane${isMain ? " main" : ""}`, role: "group", "aria-label": label, onkeydown: stepAlong },
      h(href ? "a" : "span", { class: "lane-name", href, title: label, tabindex: 0 }, h("bdi", {}, label)),
      h(
        "div",
        { class: "track" },
        thinned(stays, range).map((stay) => bar(stay, label, range, linkOf)),
      ),
    );
  const caption = `${duration(range.to - range.from)}, in UTC. Drag across the lanes to zoom.`;
  return h(
    "figure",
    { key: "chart", class: "card chart", ...zoomGestures(range) },
    h("div", { class: "lanes" }, h("div", { class: "axis", "aria-hidden": "true" }, ticks(range)), lanes.map(lane)),
    h("figcaption", {}, legend(lanes), h("span", { class: "quiet" }, caption)),
  );
}
