// Deals stays into lanes. A lane is `{key, label, href, stays}`.

import { holderOf, kindOf, nameOf } from "../catalog.js";
import { entityLink } from "../route.js";
import { heading, inNaturalOrder } from "../words.js";
import { troubleOf } from "./lanes.js";
import { family } from "./relations.js";

const SHORT_NAMES = new Map([
  ["core", ({ core }) => `Core ${core}`],
  ["plugin_run", ({ run }) => run],
  ["pod", ({ name }) => name],
  ["workload", ({ name }) => name],
  ["emulator", ({ avd, name }) => name || `Emulator ${avd}`],
  ["recording", ({ avd }) => `Recording ${avd}`],
  ["cleanup", ({ step, type }) => step?.split(":")[0] || type],
  ["lease", holderOf],
]);

const parentOf = (kind) => family(kindOf(kind).lifecycle)[0];

/** A member's name without its parent's. */
export function shortName(member) {
  const field = parentOf(member.kind).declaration?.member;
  return (field ? `${heading(field)} ${member[field]}` : SHORT_NAMES.get(member.kind)?.(member)) || nameOf(member);
}

function laneOfEach(stays, labelOf, keyOf = (stay) => stay.id) {
  const lane = ([key, own]) => {
    const last = own.reduce((a, b) => (b.from >= a.from ? b : a));
    return { key, label: labelOf(last), href: entityLink(last.id), stays: own };
  };
  return [...Map.groupBy(stays, keyOf)].map(lane).sort((a, b) => inNaturalOrder(a.label, b.label));
}

/** One entity's stays, for a lane that many share. There the mark of a good end would only hide the next bar. */
export function crowded(stays) {
  const name = shortName(stays[0]);
  return stays.filter(({ tone }, place) => tone !== "done" || !place).map((stay) => ({ ...stay, name }));
}

export const byEntity = (stays) => [...Map.groupBy(stays, (stay) => stay.id).values()];

/** Each entity takes the first lane that is free, so the number of busy lanes is the occupancy. */
function packed(labelOf, stays) {
  const lives = byEntity(stays).sort((a, b) => a[0].from - b[0].from);
  const lanes = [];
  for (const life of lives) {
    const label = labelOf(lanes.length + 1);
    let lane = lanes.find((each) => each.stays.at(-1).to <= life[0].from);
    if (!lane) lanes.push((lane = { key: label, label, stays: [] }));
    lane.stays.push(...crowded(life));
  }
  return lanes;
}

function slotsAndQueue(leases) {
  const granted = new Set(leases.filter(({ state }) => state === "active").map(({ id }) => id));
  const labelled = leases.map((stay) => ({ ...stay, label: holderOf(stay) }));
  const { held = [], queued = [] } = Object.groupBy(labelled, ({ id, state }) =>
    state !== "queued" && granted.has(id) ? "held" : "queued",
  );
  return [...packed((n) => `Slot ${n}`, held), ...packed((n) => `Queue ${n}`, queued)];
}

// These come and go too often to have a lane each.
const DEALERS = new Map([
  ["plugin_run", (stays) => packed((n) => (n > 1 ? `Runs, lane ${n}` : "Runs"), stays)],
  ["lease", slotsAndQueue],
  ["pod", (stays) => laneOfEach(stays, shortName, ({ namespace, name }) => `${namespace}/${name}`)],
]);

export const memberLanes = (kind, stays) => DEALERS.get(kind)?.(stays) ?? laneOfEach(stays, shortName);

/** Where not all can be drawn, those with trouble come first. */
export function troubledFirst(lanes) {
  const trouble = ({ stays }) => stays.reduce((worst, stay) => Math.max(worst, troubleOf(stay)), 0);
  return lanes.toSorted((a, b) => trouble(b) - trouble(a));
}

/** What lasts is shown as it was when the stay began, which explains the stay. A run is shown whole. */
export function stayLink(stay) {
  const lasts = ["node", "pool"].includes(stay.kind) || parentOf(stay.kind).probes || !kindOf(stay.kind).ends.length;
  return entityLink(stay.id, lasts && !stay.isOngoing ? { at: stay.start } : {});
}
