// Reads intervals, and deals them into lanes.

import { holderOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { entityLink } from "../route.js";
import { justAfter, millis } from "../time.js";
import { heading, inNaturalOrder } from "../words.js";

const MOST_INTERVALS = 10_000;

/**
 * `{stays, until, isCut}`. A stay is an interval with `from` and `to` in milliseconds. Nothing is known after `until`,
 * the chosen time or the present, so a stay that goes on ends there.
 */
export function staysOf(store, filters) {
  const to = filters.to ?? (store.at && justAfter(store.at));
  const answer = store.list("intervals", { ...filters, to }, MOST_INTERVALS, PROMPT);
  if (!answer) return undefined;
  const last = store.at ?? answer.freshness.as_of;
  const stay = (interval) => {
    const isOngoing = !interval.closed && (!interval.end || interval.end > last);
    const from = millis(interval.start);
    const to = interval.closed ? from : Math.max(from, millis(isOngoing ? last : interval.end));
    // Every emulator run ends as `closed`, and only its outcome says how.
    const state = (interval.kind === "emulator_run" && interval.closed && interval.outcome) || interval.state;
    return { ...interval, state, from, to, isOngoing };
  };
  const begun = answer.items.filter((interval) => !store.at || interval.start <= store.at);
  return { stays: begun.map(stay), until: millis(last), isCut: Boolean(answer.next) };
}

// The runs of one plugin follow one another, and so share a lane. So do pods of one name.
const LANES = {
  pipeline: () => ({ label: "Pipeline", rank: 0 }),
  core: (stay) => ({ label: `Core ${stay.core}` }),
  plugin_run: (stay) => {
    const id = stay.id.slice(0, stay.id.lastIndexOf(".run."));
    return { key: id, id, label: stay.plugin, name: stay.run };
  },
  pod: (stay) => ({ key: `${stay.cluster}/${stay.namespace}/${stay.name}`, label: `Pod ${stay.name}`, rank: 2 }),
  pool: () => ({ label: "Pool", rank: 0 }),
  emulator_run: () => ({ label: "Run", rank: 0 }),
  cleanup: (stay) => ({ label: stay.step || "Cleanup", rank: 2 }),
};

export function entityLanes(stays) {
  const lanes = new Map();
  for (const stay of stays) {
    const { key = stay.id, id = stay.id, label = heading(stay.kind), name, rank = 1 } = LANES[stay.kind]?.(stay) ?? {};
    if (!lanes.has(key)) lanes.set(key, { label, rank, href: entityLink(id), stays: [] });
    lanes.get(key).stays.push({ ...stay, name: name || label });
  }
  return [...lanes.values()].sort((a, b) => a.rank - b.rank || inNaturalOrder(a.label, b.label));
}

/** Each stay takes the first lane that is free, so the number of busy lanes is the occupancy. */
function packed(title, stays, ends) {
  const lanes = [];
  for (const stay of stays.toSorted((a, b) => a.from - b.from)) {
    let lane = lanes.find((each) => each.stays.at(-1).to <= stay.from);
    if (!lane) lanes.push((lane = { label: `${title} ${lanes.length + 1}`, stays: [] }));
    const end = ends.get(`${stay.id} ${stay.end}`);
    lane.stays.push({ ...stay, name: holderOf(stay), label: holderOf(stay) });
    if (end) lane.stays.push({ ...end, name: holderOf(end) });
  }
  return lanes;
}

/** A pool's lanes: its own, then its slots, then its queue. */
export function poolLanes(stays) {
  const leases = stays.filter((stay) => stay.kind === "lease");
  const ends = new Map(leases.filter((stay) => stay.closed).map((stay) => [`${stay.id} ${stay.start}`, stay]));
  const inState = (state) => leases.filter((stay) => stay.state === state);
  return [
    ...entityLanes(stays.filter((stay) => stay.kind === "pool")),
    ...packed("Slot", inState("active"), ends),
    ...packed("Queue", inState("queued"), ends),
  ];
}

/** What lasts is shown as it was when the stay began, which explains the stay. A run is shown whole. */
export function stayLink(stay) {
  const lasts = ["pipeline", "core", "pool", "host", "source"].includes(stay.kind);
  return entityLink(stay.id, lasts ? { at: stay.start } : {});
}
