// One entity: how it stands, why, and how it got there.

import { kindOf, nameOf, streamOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { eventTable } from "../parts/events.js";
import { facts } from "../parts/facts.js";
import { failureSection } from "../parts/failure.js";
import { cutNote, pagesOf } from "../parts/narrowing.js";
import { phasesSection } from "../parts/phases.js";
import { poolCard } from "../parts/pool_card.js";
import { relatedSection } from "../parts/related.js";
import { MOST_RUNS, runTable } from "../parts/run_table.js";
import { pipelineSections } from "../parts/verdict.js";
import { cards, note, quiet, section, since, stateOf, titleBar, waiting } from "../parts/widgets.js";
import { linkWith } from "../route.js";
import { DAY, HOUR, iso, justAfter, millis, preciseTime } from "../time.js";
import { heading } from "../words.js";

const EVENTS_PER_PAGE = 40;

/** At the chosen time, or null if it did not exist yet. */
function asItStands(store, entity) {
  if (store.at && entity.kind !== "silence") {
    const list = store.get("entities", { kind: entity.kind, id: entity.id, at: store.at });
    return list && (list.items[0] ?? null);
  }
  if (!kindOf(entity.kind)) return entity;
  // A pipeline shares the feed of its cores, and only there has the phase that its policy gives it.
  const feed = store.follow(entity.kind === "pipeline" ? ["pipeline", "core"] : [entity.kind], streamOf(entity));
  return feed?.items.find((each) => each.id === entity.id) ?? entity;
}

function eventsSection(store, story, params) {
  const events = story.items.filter((event) => !store.at || event.time <= store.at);
  const older = story.next && note(h("a", { href: linkWith({ pages: pagesOf(params) + 1 }) }, "Show older events"));
  return section("Events, the latest first", null, eventTable(events, params.id), older);
}

/** Of the day before its last change, however long ago that was. */
function runsSection(store, plugin) {
  const from = iso(Math.floor(millis(plugin.since) / HOUR) * HOUR - DAY);
  const runs = store.list("plugin-runs", { ...streamOf(plugin), from, at: store.at }, MOST_RUNS);
  return section("Latest runs", null, runs ? [cutNote(runs.next), runTable(runs.items, 8, store.now)] : waiting());
}

function detailsSection(entity) {
  // Those that are named here are told better by the other sections.
  const { kind, state, reason, since, closed, live, ready, stale, detail, ...names } = entity;
  const { times, phase_ns, timeline, error_log, departed, ...rest } = detail;
  return section("Details", null, h("div", { class: "card" }, facts({ ...names, ...rest })));
}

function sections(store, entity, story, params) {
  return h(
    "div",
    { class: "columns" },
    h(
      "div",
      {},
      entity.kind === "pipeline" ? pipelineSections(store, entity) : failureSection(entity),
      entity.kind === "pool" && section("Occupancy", null, cards([poolCard(entity)])),
      phasesSection(store, entity),
      entity.kind === "plugin" && runsSection(store, entity),
      eventsSection(store, story, params),
    ),
    h("div", {}, relatedSection(store, entity, story.entities.slice(1)), detailsSection(entity)),
  );
}

export function entityView(store, params) {
  const filters = { id: params.id ?? "", order: "desc", to: store.at && justAfter(store.at) };
  const story = store.list("timeline", filters, EVENTS_PER_PAGE * pagesOf(params), PROMPT);
  if (!story) return { title: "Entity", body: [titleBar(params.id ?? "Entity"), waiting()] };
  const [latest] = story.entities;
  const entity = asItStands(store, latest);
  const title = nameOf(latest);
  const kind = h("p", { key: "kind", class: "kicker" }, heading(latest.kind));
  if (!entity) {
    const unborn = note(`It did not exist yet. It was first heard of at ${preciseTime(latest.opened)} UTC.`);
    return { title, body: [kind, titleBar(title), entity === null ? unborn : waiting()] };
  }
  const age = since(entity.since, store.now);
  const state = h(
    "p",
    { class: "standing" },
    stateOf(entity),
    quiet(" · ", entity.closed ? [age, " ago"] : ["for ", age]),
  );
  return { title, body: [kind, titleBar(title, state), sections(store, entity, story, params)] };
}
