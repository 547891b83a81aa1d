// Pools with their holders and queues, and the emulators and hosts behind them.

import { holderOf, streamKey } from "../catalog.js";
import { h } from "../dom.js";
import { capped, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { poolCard } from "../parts/pool_card.js";
import { cards, named, note, quiet, section, since, stateOf, table, titleBar, waiting } from "../parts/widgets.js";

function leaseRows(leases, now) {
  const row = (lease) =>
    h("li", { key: lease.id }, named(lease, holderOf(lease)), stateOf(lease), quiet(since(lease.since, now)));
  // Holders, and then the queue in its order.
  const sorted = leases.toSorted((a, b) => a.state.localeCompare(b.state) || a.since.localeCompare(b.since));
  return capped(sorted, 12, (shown) => h("ul", { class: "rows" }, shown.map(row)));
}

function lists(open, params, now) {
  const leasesOf = Map.groupBy(open.lease, streamKey);
  const pools = matching(open.pool, params);
  const card = (pool) => poolCard(pool, leaseRows(leasesOf.get(streamKey(pool)) ?? [], now));
  const stay = { State: stateOf, For: (entity) => since(entity.since, now) };
  const listed = (title, entities, columns) => {
    const found = matching(entities, params);
    return (
      found.length > 0 &&
      section(
        title,
        found.length,
        capped(found, 25, (shown) => table(shown, columns)),
      )
    );
  };
  return [
    cutNote(open.isCut),
    pools.length ? capped(pools, 24, (shown) => cards(shown.map(card))) : note("There is no such pool."),
    listed("Live emulators", open.emulator, {
      Name: named,
      Clone: (each) => each.name,
      Host: (each) => each.host,
      ...stay,
    }),
    listed("Cleanups not yet done", open.cleanup, { Name: named, ...stay, Error: ({ detail }) => detail.error }),
    listed("Hosts", open.host, {
      Name: named,
      ...stay,
      "Emulators listed": ({ detail }) => detail.devices.length,
      "Last good snapshot": ({ detail }) => (detail.last_good ? [since(detail.last_good, now), " ago"] : "never"),
    }),
  ];
}

export function poolsView(store, params) {
  const open = store.open(["pool", "lease", "emulator", "cleanup", "host"]);
  return {
    title: "Pools",
    body: [titleBar("Pools", filterBox(params)), open ? lists(open, params, store.now) : waiting()],
  };
}
