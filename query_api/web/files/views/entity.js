// One entity: how it stands, why, and how it got there.

import { isGiven, kindLabel, kindOf, nameOf, streamOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { availabilitySections } from "../parts/availability.js";
import { operatorNote } from "../parts/copy.js";
import { entityLanes } from "../parts/entity_lanes.js";
import { eventsSection } from "../parts/events.js";
import { facts } from "../parts/facts.js";
import { failureSection } from "../parts/failure.js";
import { findingList, findingsOf, folded } from "../parts/finding_list.js";
import { capped } from "../parts/narrowing.js";
import { poolCard } from "../parts/pool_card.js";
import { rangeAround, rangeControl, rangeOf } from "../parts/range.js";
import { relatedSection } from "../parts/related.js";
import { ownMembersOf } from "../parts/relations.js";
import { stateTimesSection } from "../parts/state_times.js";
import { verdictCards } from "../parts/verdict.js";
import { note, quiet, section, since, stateOf, titleBar, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { DAY, millis, preciseTime } from "../time.js";
import { heading, spaced } from "../words.js";

const MOST_FINDINGS = 3;

/** At the chosen time, or null if it did not exist yet. */
function asItStands(store, latest) {
  const { kind, id } = latest;
  // A parent shares the feed of its members, so that a change to any of them renews the page.
  const followed = [kind, ...ownMembersOf(latest).map((relation) => relation.kind)];
  const feed = store.follow(followed, streamOf(latest));
  const list = store.get("entities", { kind, id, at: store.at }, PROMPT);
  return feed?.items.find((each) => each.id === id) ?? (list && (list.items[0] ?? null));
}

/** Its whole life, unless it is open and older than the shortest preset that has its last change. */
function usualRange(entity, now) {
  const [opened, changed] = [millis(entity.opened), millis(entity.since)];
  const end = entity.closed ? changed : entity.retired && millis(entity.retired.time);
  if (end) return { ...rangeAround(opened, end, now), label: "Its life" };
  const days = [1, 7, 30].find((count) => changed > now - count * DAY);
  if (days && opened < now - days * DAY) return { from: days === 1 ? "-24h" : `-${days}d` };
  return { from: entity.opened, label: "Its life" };
}

/** Each leads to the list of those that share it. A stream's name is only unique under the names before it. */
function namingLinks(entity) {
  const { names, fields } = kindOf(entity.kind);
  const item = (field) => {
    const shared = [...names.slice(0, Math.max(0, names.indexOf(field))), field];
    const filters = Object.fromEntries(shared.map((each) => [each, entity[each]]));
    const href = link("list", { kind: entity.kind, ...filters });
    return h("li", {}, quiet(spaced(field)), " ", h("a", { href }, String(entity[field])));
  };
  const given = [...names, ...fields].filter((field) => isGiven(entity[field]) && entity[field] !== false);
  return h("ul", { key: "names", class: "naming", "aria-label": "Naming fields" }, given.map(item));
}

function findingsSection(store, entity) {
  const ofMembers = ownMembersOf(entity).map(({ kind, filters }) => ({ kind, ...filters }));
  const found = [{ id: entity.id }, ...ofMembers].flatMap((filters) => findingsOf(store, filters)?.items ?? []);
  const list = (shown) => findingList(shown, store.now);
  if (!found.length) return null;
  return section("Findings", found.length, capped(folded(found), MOST_FINDINGS, list), operatorNote());
}

function detailsSection({ id, opened, retired, conditions, detail }) {
  // Those that are named here are told better by the other sections.
  const { times, phase_ns, timeline, error_log, departed, ...rest } = detail;
  return section("Details", null, h("div", { class: "card" }, facts({ id, opened, retired, conditions, ...rest })));
}

function history(store, entity, linked, params) {
  const usual = usualRange(entity, store.now);
  const range = rangeOf(params, store, usual);
  return [
    section("History", null, rangeControl(range, usual.label), entityLanes(store, entity, range)),
    h(
      "div",
      { key: "columns", class: "columns" },
      h(
        "div",
        {},
        kindOf(entity.kind).probes && availabilitySections(store, entity, range, params),
        stateTimesSection(store, entity, range),
        eventsSection(store, entity, range, params),
      ),
      h(
        "div",
        {},
        entity.kind === "pool" && section("Occupancy", null, poolCard(entity)),
        relatedSection(store, entity, linked, range),
        detailsSection(entity),
      ),
    ),
  ];
}

function standingLine(entity, now) {
  const age = since(entity.since, now);
  return h("p", { class: "standing" }, stateOf(entity), quiet(" · ", entity.closed ? [age, " ago"] : ["for ", age]));
}

/** For a kind that the last answer of /lifecycles lacks, such as one that was declared a moment ago. */
function unlisted(store, entity, params) {
  const range = rangeOf(params, store, { from: entity.opened });
  return [
    h("p", { key: "kind", class: "kicker" }, heading(entity.kind)),
    titleBar(entity.id, standingLine(entity, store.now)),
    detailsSection(entity),
    eventsSection(store, entity, range, params),
  ];
}

export function entityView(store, params) {
  const story = store.get("timeline", { id: params.id ?? "", limit: 1 }, PROMPT);
  if (!story) return { title: "Entity", body: [titleBar(params.id ?? "Entity"), waiting()] };
  const [latest, ...linked] = story.entities;
  const title = nameOf(latest);
  if (!kindOf(latest.kind)) return { title, body: unlisted(store, latest, params) };
  const entity = asItStands(store, latest);
  const list = h("a", { href: link("list", { kind: latest.kind }) }, kindLabel(latest.kind));
  const kind = h("p", { key: "kind", class: "kicker" }, list);
  if (!entity) {
    const unborn = note(`It did not exist yet. It was first heard of at ${preciseTime(latest.opened)} UTC.`);
    return { title, body: [kind, titleBar(title), entity === null ? unborn : waiting()] };
  }
  const verdicts = verdictCards(store, entity);
  return {
    title,
    body: [
      kind,
      titleBar(title, standingLine(entity, store.now)),
      namingLinks(entity),
      verdicts,
      (!verdicts || entity.detail.message) && failureSection(entity),
      findingsSection(store, entity),
      history(store, entity, linked, params),
    ],
  };
}
