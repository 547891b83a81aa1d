// The range of time that a view shows, and the control that changes it. In the address, `from` is a time or an age such
// as -24h, and `to` is left out while the range follows the time that is shown.

import { h } from "../dom.js";
import { go, linkWith } from "../route.js";
import { DAY, HOUR, MINUTE, SECOND, dateAndTime, exactTime, iso, millis, preciseTime } from "../time.js";

const PRESETS = ["15m", "1h", "24h", "7d", "30d"];
const UNITS = { s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const SHORTEST_SPAN = 10;
const EARLIEST = DAY; // The API takes no time before 1970.
const FIRST_PAGE = { pages: null, cursor: null };
const FORMS = "Type a time in UTC, such as 2026-01-05 03:12, or an age such as -15m";

function ageOf(text) {
  const [, count, unit] = /^-(\d{1,9})([smhd])$/.exec(text ?? "") ?? [];
  return unit && count > 0 ? count * UNITS[unit] : null;
}

function timeOf(text, now) {
  const time = ageOf(text) ? now - ageOf(text) : exactTime(text) && millis(exactTime(text));
  return time === null ? null : Math.max(EARLIEST, time);
}

function read(asked, { now, at }) {
  const [from, end] = [timeOf(asked.from, now), asked.to ? timeOf(asked.to, now) : now];
  if (from === null || end === null || from >= Math.min(end, now)) return null;
  const [to, isPinned] = [Math.min(end, now), end < now];
  const forApi = (text, time) => (ageOf(text) && !at && time > EARLIEST ? text : iso(time));
  const filters = { from: forApi(asked.from, from), to: isPinned ? forApi(asked.to, to) : at };
  return { from, to, now, isPinned, filters, preset: !isPinned && ageOf(asked.from) ? asked.from : null };
}

/**
 * `{from, to, filters, …}`, with times in milliseconds. `filters` has `from` and `to` for the API, and stays the same
 * while the range follows the present. `usual` stands in if the address has no range, or one that cannot be shown.
 */
export function rangeOf(params, store, usual = { from: "-24h" }) {
  const chosen = read(params, store);
  const range = chosen ?? read(usual, store) ?? read({ from: "-1h" }, { now: Math.max(store.now, 2 * DAY) });
  return { ...range, isChosen: Boolean(chosen), isRefused: !chosen && Boolean(params.from || params.to) };
}

/** The changes to the address that choose a range. It follows the present if it reaches it. */
export function rangeParams(from, to, now) {
  const start = Math.max(EARLIEST, Math.floor(Math.min(from, Math.min(to, now) - SHORTEST_SPAN)));
  const end = Math.max(Math.ceil(to), start + SHORTEST_SPAN);
  return { from: iso(start), to: end < now ? iso(end) : null, ...FIRST_PAGE };
}

/** A period, with a little of what came before and after it. */
export function rangeAround(from, to, now) {
  const margin = Math.max((to - from) / 20, to > from ? 1 : SECOND);
  return rangeParams(from - margin, to + margin, now);
}

/** `kept` is the share of the range, from its start, that stays in place. */
export function scaled({ from, to, now, isPinned }, factor, kept = isPinned ? 0.5 : 1) {
  const span = (to - from) * factor;
  const end = Math.min(now, to + (1 - kept) * (span - (to - from)));
  return rangeParams(end - span, end, now);
}

function shifted({ from, to, now }, direction) {
  const end = Math.min(now, to + (direction * (to - from)) / 2);
  return rangeParams(end - (to - from), end, now);
}

function edgeField(label, edge, range) {
  const onchange = ({ currentTarget: field }) => {
    const text = field.value.trim().replace(" ", "T");
    const typed = [text, `${text}Z`, `${text}T00:00Z`].map((form) => timeOf(form, range.now)).find(Boolean);
    const { from, to } = { ...range, [edge]: typed };
    field.setCustomValidity(!typed ? FORMS : from >= Math.min(to, range.now) ? "The start must be before the end" : "");
    if (field.reportValidity()) go(rangeParams(from, to, range.now));
  };
  const isBrief = range.to - range.from < 10 * SECOND;
  const value = isBrief ? preciseTime(new Date(range[edge]).toISOString()) : dateAndTime(range[edge]);
  const attributes = { "aria-label": label, title: FORMS, enterkeyhint: "go", class: isBrief && "brief" };
  return h("input", { ...attributes, value, onchange });
}

/** `usualLabel` names the range that the view has when none is chosen, if that is no preset. */
export function rangeControl(range, usualLabel = null) {
  const option = (text, from, isCurrent) =>
    h("a", { href: linkWith({ from, to: null, ...FIRST_PAGE }), "aria-current": isCurrent && "true" }, text);
  const button = (label, text, changes, disabled = false) =>
    h("button", { "aria-label": label, title: label, disabled, onclick: () => go(changes) }, text);
  return h(
    "div",
    { key: "range", class: "range", role: "group", "aria-label": "Range" },
    h(
      "span",
      { class: "joined" },
      usualLabel && option(usualLabel, null, !range.isChosen),
      PRESETS.map((text) => option(text, `-${text}`, range.preset === `-${text}`)),
    ),
    h(
      "span",
      { class: "joined" },
      button("Earlier", "←", shifted(range, -1)),
      button("Zoom out", "−", scaled(range, 2)),
      button("Zoom in", "+", scaled(range, 0.5)),
      button("Later", "→", shifted(range, 1), !range.isPinned),
    ),
    h(
      "span",
      { class: "edges quiet" },
      edgeField("From, in UTC", "from", range),
      "to",
      edgeField("To, in UTC", "to", range),
    ),
    range.isRefused && h("p", { class: "note" }, "The range in the address cannot be shown, so this is the usual one."),
  );
}
