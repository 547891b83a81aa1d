// Time in each state as stacked bars, one for each step of the range, and the same figures as a table.

import { h } from "../dom.js";
import { currentRoute, go, linkWith } from "../route.js";
import { DAY, HOUR, MINUTE, SECOND, dateAndTime, duration, millis } from "../time.js";
import { number } from "../words.js";
import { rangeParams } from "./range.js";
import { lengthOf } from "./state_figures.js";
import { disclosure, note, sign, table } from "./widgets.js";

const MOST_BARS = 48;
const MOST_TICKS = 5;
const MOST_SERIES = 8; // Each has a pattern of its own.
const STEPS = [
  ...[1, 2, 5, 10, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 4, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365, 3650].map((count) => count * DAY),
].sort((a, b) => a - b);

const percent = (share) => `${(100 * share).toFixed(3)}%`;
const stepFor = ({ from, to }, most) => STEPS.find((step) => (to - from) / step <= most) ?? STEPS.at(-1);
export const barStep = (range) => stepFor(range, MOST_BARS);

/** The states with the most time, in the order of a life, and one series for all the others. */
function seriesOf(states) {
  const ranked = states.filter((state) => state.time > 0).sort((a, b) => b.time - a.time);
  const own = ranked.slice(0, ranked.length > MOST_SERIES ? MOST_SERIES - 1 : MOST_SERIES);
  const series = states
    .filter((state) => own.includes(state))
    .map((state) => ({ ...state, names: [state.name], pattern: own.indexOf(state) }));
  const others = ranked.slice(own.length).map((state) => state.name);
  const rest = { name: `${number(others.length)} other states`, tone: "idle", names: others, pattern: own.length };
  return others.length ? [...series, rest] : series;
}

/** Each has the `times` of the series, in their order. */
function barsOf(rows, series) {
  const places = new Map(series.flatMap(({ names }, place) => names.map((name) => [name, place])));
  const wanted = rows.filter((row) => places.has(row.state) && row.time_ns > 0);
  return [...Map.groupBy(wanted, (row) => row.start).values()].map((own) => {
    const times = series.map(() => 0);
    for (const row of own) times[places.get(row.state)] += lengthOf(row.time_ns);
    return { start: millis(own[0].start), end: millis(own[0].end), times };
  });
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const paint = ({ tone, pattern }) => `paint ${tone} pattern-${pattern}`;
const zoomTo = (bar, range) => rangeParams(bar.start, bar.end, range.now);

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((factor) => power * factor >= value * (1 - 1e-9));
}

function dayOf(time, step) {
  const parts = step < 90 * DAY ? { month: "short", day: "numeric" } : { month: "short", year: "numeric" };
  return new Date(time).toLocaleDateString("en", { ...parts, timeZone: "UTC" });
}

function ticks(range) {
  const step = stepFor(range, MOST_TICKS);
  const marks = [];
  for (let time = Math.ceil(range.from / step) * step; time < range.to; time += step) {
    const label = time % DAY ? dateAndTime(time).slice(11, step < MINUTE ? 19 : 16) : dayOf(time, step);
    marks.push(h("span", { style: { left: percent((time - range.from) / (range.to - range.from)) } }, label));
  }
  return marks;
}

function chart(bars, series, range, label) {
  const span = range.to - range.from;
  const top = roundedUp(Math.max(...bars.map((bar) => sum(bar.times) / (bar.end - bar.start))));
  const column = (bar) => {
    const lines = series.flatMap(({ name }, place) =>
      bar.times[place] ? `${name}: ${duration(bar.times[place])}` : [],
    );
    const style = { left: percent((bar.start - range.from) / span), width: percent((bar.end - bar.start) / span) };
    const piece = (time, place) =>
      time > 0 &&
      h("div", { class: paint(series[place]), style: { height: percent(time / (bar.end - bar.start) / top) } });
    const title = [`From ${dateAndTime(bar.start)} UTC`, ...lines].join("\n");
    return h("div", { style, title, onclick: () => go(zoomTo(bar, range)) }, bar.times.map(piece));
  };
  const level = (value) => h("span", {}, value.toLocaleString("en", { maximumSignificantDigits: 3 }));
  return h(
    "div",
    { class: "state-chart", role: "img", "aria-label": `${label} The table below has the figures.` },
    h("div", { class: "levels" }, [top, top / 2, 0].map(level)),
    h("div", { class: "stacks" }, bars.map(column)),
    h("div", { class: "times" }, ticks(range)),
  );
}

function legend(series, chosen) {
  const entry = (each) => {
    const content = [h("span", { class: paint(each) }), each.tone !== "idle" && sign(each.tone), each.name];
    if (each.names.length > 1) return h("li", {}, h("span", {}, content));
    const isChosen = each.name === chosen?.name;
    const href = linkWith({ state: isChosen ? null : each.name });
    return h("li", {}, h("a", { href, "aria-current": isChosen && "true" }, content));
  };
  const all = chosen && h("li", {}, h("a", { href: linkWith({ state: null }), class: "all" }, "Show all states"));
  return h("ul", { class: "state-legend", "aria-label": "Legend" }, series.map(entry), all);
}

function figures(bars, series, range) {
  const start = (bar) => h("a", { href: linkWith(zoomTo(bar, range)) }, h("time", {}, dateAndTime(bar.start)));
  // The space keeps the place of a state whose name is a number.
  const times = series.map(({ name }, place) => [`${name} `, (bar) => duration(bar.times[place])]);
  const drawn = table(bars, { "From, in UTC": start, ...Object.fromEntries(times) }, (bar) => bars.indexOf(bar));
  return h("div", { class: "sums" }, drawn);
}

/** `rows` are those of /stats/states by `barStep`, and `plural` names the entities. `state` in the address picks one. */
export function stateBars(states, rows, range, plural) {
  const chosen = states.find(({ name, time }) => name === currentRoute().params.state && time > 0);
  const all = seriesOf(states);
  const series = chosen ? [all.find(({ name }) => name === chosen.name) ?? seriesOf([chosen])[0]] : all;
  const bars = barsOf(rows, series);
  if (!bars.length) return note("No time was spent in any state in this range. An end takes no time.");
  const [first, last] = [bars[0].start, bars.at(-1).end];
  const isCramped = last - first < (range.to - range.from) / 4;
  const fit = isCramped && h("a", { href: linkWith(zoomTo({ start: first, end: last }, range)) }, "Zoom to the bars");
  const meaning = `How many ${plural} were in each state, on average over each ${duration(barStep(range))}.`;
  return [
    h(
      "div",
      { class: "card" },
      note(meaning, " Choose a state to see it alone, or a bar to zoom in. Times are in UTC. ", fit),
      legend(all, chosen),
      chart(bars, series, range, meaning),
    ),
    disclosure("The time in each bar, as a table", figures(bars, series, range)),
  ];
}
