// What is particular to the lists of emulator runs, pools, hosts and their parts.

import { holderOf } from "../catalog.js";
import { h } from "../dom.js";
import { occupancy } from "../parts/pool_card.js";
import { errorText, named, quiet, since, stateOf } from "../parts/widgets.js";
import { link } from "../route.js";
import { counted } from "../words.js";
import { RUN_COLUMNS } from "./runs.js";

const LEASES_IN_A_ROW = 8;

function holdersAndQueue({ namespace, workflow_id }, { members, isCut, now }) {
  const row = (lease) =>
    h("li", { key: lease.id }, named(lease, holderOf(lease)), stateOf(lease), quiet(since(lease.since, now)));
  // Holders, and then the queue in its order.
  const sorted = members.toSorted((a, b) => a.state.localeCompare(b.state) || a.since.localeCompare(b.since));
  const all = link("list", { kind: "lease", namespace, workflow_id, closed: false, order: "since" });
  const rest = isCut ? "All open leases" : `All ${counted(members.length, "open lease")}`;
  return [
    members.length > 0 && h("ul", { class: "rows" }, sorted.slice(0, LEASES_IN_A_ROW).map(row)),
    (isCut || members.length > LEASES_IN_A_ROW) && h("a", { href: all }, rest),
  ];
}

const lastGood = ({ detail }, { now }) => (detail.last_good ? [since(detail.last_good, now), " ago"] : "never");
const error = ({ detail }) => errorText(detail.error);

export const EMULATOR = {
  emulator_run: { columns: RUN_COLUMNS, choices: [["Outcome", "outcome", { "Any outcome": null, Failed: "failed" }]] },
  emulator: { fields: ["name", "host"] },
  recording: { columns: { Error: error } },
  cleanup: { columns: { Error: error } },
  pool: {
    members: "lease",
    columns: { Slots: (pool) => h("div", { class: "summary" }, occupancy(pool)), "Holders and queue": holdersAndQueue },
  },
  lease: { fields: ["holder_workflow_id"] },
  host: { columns: { "Emulators listed": ({ detail }) => detail.devices.length, "Last good snapshot": lastGood } },
};
