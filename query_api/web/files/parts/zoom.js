// A timeline's range. The URL has its `span` in milliseconds, and its `end` unless it follows the present.

import { h } from "../dom.js";
import { adjust, currentRoute, go } from "../route.js";
import { DAY, HOUR, MINUTE, duration, exactTime, iso, millis } from "../time.js";
import { choice } from "./narrowing.js";

const DEFAULT_SPAN = 15 * MINUTE;
const PRESETS = [MINUTE, 5 * MINUTE, DEFAULT_SPAN, HOUR, 6 * HOUR, DAY, 7 * DAY];
const EARLIEST_END = Date.UTC(2000, 0);
const SHORTEST_DRAG_PX = 6;

const bounded = (span) => Math.min(3650 * DAY, Math.max(10, Math.round(span)));

export function rangeOf(params, now) {
  const end = exactTime(params.end);
  const isPinned = end !== null && millis(end) < now;
  const to = isPinned ? Math.max(EARLIEST_END, millis(end)) : now;
  return { from: to - bounded(Number(params.span) || DEFAULT_SPAN), to, isPinned };
}

/** For the API. It stays the same while the range follows the present. */
export function rangeFilters({ from, to, isPinned }, at) {
  if (isPinned || at) return { from: iso(from), to: isPinned ? iso(to) : null };
  return { from: `-${Math.ceil((to - from) / 1000)}s` };
}

export function rangeParams(from, to, now) {
  return { span: bounded(to - from), end: to < now ? iso(Math.max(EARLIEST_END, Math.ceil(to))) : null };
}

// Handlers read the range anew, since the URL may have changed since they were drawn.
function scaled(factor, anchor, now) {
  const { from, to, isPinned } = rangeOf(currentRoute().params, now);
  const span = bounded((to - from) * factor);
  const kept = anchor ?? (isPinned ? 0.5 : 1);
  const end = to + (1 - kept) * (span - (to - from));
  return rangeParams(end - span, end, now);
}

export function zoomControls({ from, to, isPinned }, now) {
  const shifted = (direction) => {
    const step = (direction * (to - from)) / 2;
    return rangeParams(from + step, to + step, now);
  };
  const button = (label, text, changes, disabled = false) =>
    h("button", { "aria-label": label, title: label, disabled, onclick: () => go(changes()) }, text);
  const presets = PRESETS.map((span) => [duration(span), span === DEFAULT_SPAN ? null : String(span)]);
  return [
    choice("Range", "span", Object.fromEntries(presets), { end: null }),
    h(
      "span",
      { class: "joined" },
      button("Earlier", "←", () => shifted(-1)),
      button("Zoom out", "−", () => scaled(2, null, now)),
      button("Zoom in", "+", () => scaled(0.5, null, now)),
      button("Later", "→", () => shifted(1), !isPinned),
    ),
  ];
}

function shareAt(chart, event) {
  const { left, width } = chart.querySelector(".axis").getBoundingClientRect();
  return Math.min(1, Math.max(0, (event.clientX - left) / width));
}

function selectByDragging(down, { from, to }, now) {
  if (down.button || down.pointerType === "touch" || !down.target.closest(".track, .axis")) return;
  const chart = down.currentTarget;
  const { top, height } = chart.querySelector(".lanes").getBoundingClientRect();
  // It lives outside the page's own element, where a live update would remove it.
  const box = document.body.appendChild(h("div", { class: "selection", style: { top: `${top}px` } }));
  const dragging = new AbortController();
  const during = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
  const finish = () => {
    dragging.abort();
    box.remove();
  };
  during("pointermove", ({ clientX }) => {
    const [left, width] = [Math.min(clientX, down.clientX), Math.abs(clientX - down.clientX)];
    Object.assign(box.style, { left: `${left}px`, width: `${width}px`, height: `${height}px` });
  });
  during("pointercancel", finish);
  during("pointerup", (up) => {
    finish();
    if (Math.abs(up.clientX - down.clientX) < SHORTEST_DRAG_PX) return;
    // A drag within one bar would also count as a click on it.
    addEventListener("click", (click) => click.preventDefault(), { capture: true, signal: AbortSignal.timeout(0) });
    const times = [down, up].map((event) => from + shareAt(chart, event) * (to - from));
    go(rangeParams(Math.min(...times), Math.max(...times), now));
  });
}

export function zoomGestures(range, now) {
  return {
    onpointerdown: (event) => selectByDragging(event, range, now),
    onwheel: (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      adjust(
        scaled(2 ** (Math.max(-100, Math.min(100, event.deltaY)) / 150), shareAt(event.currentTarget, event), now),
      );
    },
  };
}
