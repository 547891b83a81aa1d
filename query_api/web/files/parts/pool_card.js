// How full a pool is.

import { nameOf } from "../catalog.js";
import { h } from "../dom.js";
import { number } from "../words.js";
import { named, sign, stateOf } from "./widgets.js";

const MOST_SLOTS = 96;

export function occupancy(pool) {
  const { capacity, active, queued, expired } = pool.detail;
  const isOver = (slot) => capacity !== null && slot >= capacity;
  const slot = (_, place) => {
    const [word, tone] = place >= active ? ["free", "idle"] : isOver(place) ? ["over", "bad"] : ["in use", "good"];
    return h("span", { class: `cell ${tone}` }, sign(tone), word);
  };
  const slots = Array.from({ length: Math.min(Math.max(capacity ?? 0, active), MOST_SLOTS) }, slot);
  const inUse = `${number(active)} of ${capacity === null ? "?" : number(capacity)} slots in use`;
  return [
    h("p", {}, h("strong", {}, inUse)),
    h("p", {}, `${number(queued)} queued, ${number(expired)} expired`),
    h("div", { class: "cells" }, slots),
  ];
}

export function poolCard(pool) {
  const head = h("div", { class: "card-head" }, h("h3", {}, named(pool)), stateOf(pool));
  return h("article", { key: pool.id, class: "card", "aria-label": nameOf(pool) }, head, occupancy(pool));
}
