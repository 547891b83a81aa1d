// What changed in the last day, without the routine of runs that start and finish.

import { kindLabel, kinds, nameOf } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { DAY, iso, justAfter } from "../time.js";
import { spaced } from "../words.js";
import { note, quiet, section, since, stateBadge, waiting } from "./widgets.js";

const READ = 200;
const SHOWN = 8;
const MOST_PASSING = 4; // so that failing runs leave room for the rest
const MOST_ALIKE = 2;

const isIll = (tone) => tone === "bad" || tone === "warning";
const illStates = ({ tones }) => Object.keys(tones).filter((state) => isIll(tones[state]));
const isMember = ({ kind }) => kinds().some((whole) => whole.kind !== kind && whole.probes?.member_kind === kind);

/** It is meant to stay up, as a pipeline or a node is, so any change of it is news. Of a run, only trouble is. */
const isLasting = ({ probes, declared, ends, tones }) => probes || !(declared || ends.some((end) => isIll(tones[end])));

function read(store, own, filters = {}) {
  if (!own.length) return { items: [] };
  const range = store.at ? { from: iso(store.now - DAY), to: justAfter(store.at) } : { from: "-1d" };
  return store.get("transitions", { kind: own.map(({ kind }) => kind), ...filters, ...range, limit: READ });
}

/** The latest move of each entity, and of many alike only the latest, with `others`. */
function folded({ items, next }) {
  const latest = [...Map.groupBy(items, ({ id }) => id).values()].map(([move]) => move);
  const alike = [...Map.groupBy(latest, ({ kind, state }) => `${kind} ${state}`).values()];
  return alike.flatMap((moves) =>
    moves.length > MOST_ALIKE ? { ...moves[0], others: moves.length - 1, isCut: Boolean(next) } : moves,
  );
}

function row(move, now) {
  const { kind, id, state, previous, reason, others, isCut } = move;
  const more = `and ${isCut ? "at least " : ""}${kindLabel(kind, others ?? 0).replace(" ", " other ")}`;
  const how = [spaced(kind), previous === null ? "new" : previous !== state && `was ${previous}`, reason];
  return h(
    "li",
    { key: id },
    stateBadge(kind, state),
    h(
      "div",
      {},
      h("a", { href: entityLink(id), class: "clipped" }, nameOf(move)),
      h(
        "p",
        { class: "quiet" },
        how.filter(Boolean).join(" · "),
        others && [" · ", h("a", { href: link("timeline", { kind, from: "-24h" }) }, more)],
      ),
    ),
    h("span", { class: "when" }, quiet(since(move.time, now), " ago")),
  );
}

export function changes(store) {
  const told = kinds().filter((each) => each.has_data && !isMember(each) && (each.probes || illStates(each).length));
  const passing = told.filter((each) => !isLasting(each));
  const lasting = read(store, told.filter(isLasting));
  const troubles = read(store, passing, { state: [...new Set(passing.flatMap(illStates))] });
  if (!lasting || !troubles) return section("Changed lately", null, waiting());
  // One word can be trouble for one kind and routine for another.
  const ill = troubles.items.filter(({ kind, state }) =>
    passing.some((it) => it.kind === kind && isIll(it.tones[state])),
  );
  const moves = [...folded(lasting), ...folded({ ...troubles, items: ill }).slice(0, MOST_PASSING)];
  const shown = moves.toSorted((a, b) => b.time.localeCompare(a.time)).slice(0, SHOWN);
  const rows = shown.map((move) => row(move, store.now));
  const calm = note(`Nothing but routine in the ${store.at ? "day before" : "last day"}.`);
  return section("Changed lately", null, rows.length ? h("ul", { class: "lines" }, rows) : calm);
}
