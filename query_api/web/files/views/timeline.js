// States in time, for one node, pipeline or pool.

import { pick } from "../catalog.js";
import { SLOW } from "../data/store.js";
import { h } from "../dom.js";
import { laneChart, lanesPerPage } from "../parts/lanes.js";
import { capped, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { entityLanes, poolLanes, stayLink, staysOf } from "../parts/stays.js";
import { note, section, table, titleBar, waiting } from "../parts/widgets.js";
import { rangeFilters, rangeOf, rangeParams, zoomControls, zoomGestures } from "../parts/zoom.js";
import { link, linkWith } from "../route.js";
import { HOUR, duration, millis } from "../time.js";
import { inNaturalOrder } from "../words.js";

// `drawn` are the kinds in its lanes, and `listed` those whose names are offered.
const SCOPES = [
  { noun: "Pipeline", fields: ["engine", "group", "pipeline"], drawn: ["pipeline", "core"], listed: ["pipeline"] },
  { noun: "Node", fields: ["node"], drawn: ["plugin_run", "pod"], listed: ["plugin", "pod"] },
  { noun: "Pool", fields: ["namespace", "workflow_id"], drawn: ["pool", "lease"], listed: ["pool"], lanesOf: poolLanes },
];

const nameIn = (scope, names) => scope.fields.map((field) => names[field]).join(" / ");

// Shown while another range of the same lanes is on its way, so that zooming does not flicker.
let lastDrawn = {};

function chooser(store, params) {
  const open = store.open(SCOPES.flatMap((scope) => scope.listed));
  const offer = (scope) => {
    const entities = scope.listed.flatMap((kind) => open[kind]).filter((entity) => entity[scope.fields[0]]);
    const subjects = [...new Map(entities.map((entity) => [nameIn(scope, entity), entity]))];
    const found = matching(subjects, params, ([name]) => [name]).sort(([a], [b]) => inNaturalOrder(a, b));
    const button = ([name, entity]) => h("a", { key: name, href: link("timeline", pick(entity, scope.fields)) }, name);
    const buttons = capped(found, 60, (shown) => h("div", { class: "choices" }, shown.map(button)));
    return section(`${scope.noun}s`, found.length, buttons);
  };
  const about = note("Choose whose states to see in time.");
  return {
    title: "Timeline",
    body: [titleBar("Timeline", filterBox(params)), about, open ? SCOPES.map(offer) : waiting()],
  };
}

function timeInStates(lanes, { from, to }) {
  const within = (stay) => Math.max(0, Math.min(stay.to, to) - Math.max(stay.from, from));
  const states = new Set(lanes.flatMap((lane) => lane.stays.filter((stay) => !stay.closed).map((stay) => stay.state)));
  const total = (state) => (lane) => {
    const stays = lane.stays.filter((stay) => stay.state === state);
    return stays.length > 0 && duration(stays.reduce((sum, stay) => sum + within(stay), 0));
  };
  const columns = {
    Lane: (lane) => lane.label,
    ...Object.fromEntries([...states].map((state) => [state, total(state)])),
  };
  return section(
    "Time in each state",
    null,
    table(lanes, columns, (lane) => lane.href ?? lane.label),
  );
}

/** Imported data may lie years back, where no one would find it by stepping. */
function nothingHere(store, scope, names) {
  const samples = scope.listed.flatMap(
    (kind) => store.list("entities", { kind, ...names, at: store.at }, 1_000, SLOW)?.items ?? [],
  );
  const last = Math.max(...samples.map((entity) => millis(entity.since)));
  const jump = samples.length > 0 && linkWith(rangeParams(last - HOUR, last + HOUR / 20, store.now));
  return note("Nothing happened in this range. ", jump && h("a", { href: jump }, "Go to the last change"));
}

function chart(store, scope, params) {
  const names = pick(params, scope.fields);
  store.follow(scope.drawn, names);
  const asked = rangeFilters(rangeOf(params, store.now), store.at);
  const subject = JSON.stringify([names, store.at]);
  const fresh = staysOf(store, { kind: scope.drawn.join(","), ...names, ...asked });
  if (fresh) lastDrawn = { subject, found: fresh };
  if (lastDrawn.subject !== subject) return waiting();
  const { stays, until, isCut } = lastDrawn.found;
  const range = rangeOf(params, until);
  const visible = stays.filter((stay) => stay.to >= range.from && stay.from <= range.to);
  if (fresh && !visible.length) return nothingHere(store, scope, names);
  const lanes = matching((scope.lanesOf ?? entityLanes)(visible), params, (lane) => [lane.label]);
  const hint = "Drag across the lanes to zoom, or scroll with Ctrl held. A bar leads to what explains it.";
  return [
    cutNote(isCut, "Some lanes are missing or end early: zoom in."),
    capped(lanes, lanesPerPage(lanes, 40), (shown) => laneChart(shown, range, stayLink, zoomGestures(range, until))),
    note(hint),
    capped(lanes, 40, (shown) => timeInStates(shown, range)),
  ];
}

export function timelineView(store, params) {
  const scope = SCOPES.find(({ fields }) => fields.every((field) => field in params));
  if (!scope) return chooser(store, params);
  const title = nameIn(scope, params);
  return {
    title,
    body: [
      h("p", { key: "kind", class: "kicker" }, `${scope.noun} timeline`),
      titleBar(title, zoomControls(rangeOf(params, store.now), store.now), filterBox(params)),
      chart(store, scope, params),
    ],
  };
}
