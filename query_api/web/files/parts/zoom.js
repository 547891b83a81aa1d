// Zooms a chart's range by dragging, with a mouse or a finger, and by scrolling with Ctrl held.

import { h } from "../dom.js";
import { adjust, go } from "../route.js";
import { rangeParams, scaled } from "./range.js";

const SHORTEST_DRAG_PX = 6;

function shareAt(chart, event) {
  const { left, width } = chart.querySelector(".axis").getBoundingClientRect();
  return Math.min(1, Math.max(0, (event.clientX - left) / width));
}

function selectByDragging(down, { from, to, now }) {
  if (down.button || !down.target.closest(".track, .axis")) return;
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

export function zoomGestures(range) {
  return {
    onpointerdown: (event) => selectByDragging(event, range),
    onwheel: (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const factor = 2 ** (Math.max(-100, Math.min(100, event.deltaY)) / 150);
      adjust(scaled(range, factor, shareAt(event.currentTarget, event)));
    },
  };
}
