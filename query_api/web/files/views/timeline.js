// The entities of one kind side by side, a lane for each.

import { kindLabel, kindOf, kinds, nameOf } from "../catalog.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { kindHeader } from "../parts/kind_header.js";
import { byEntity, crowded, stayLink } from "../parts/lane_dealing.js";
import { laneChart } from "../parts/lanes.js";
import { orLast } from "../parts/last_answer.js";
import { choice, cutNote, filterBox } from "../parts/narrowing.js";
import { rangeAround, rangeControl, rangeOf } from "../parts/range.js";
import { staysOf, verdictsOf } from "../parts/stays.js";
import { filtersIn } from "../parts/view_settings.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { entityLink, link, linkWith } from "../route.js";
import { HOUR, millis } from "../time.js";
import { inNaturalOrder, spaced } from "../words.js";

const LANES_PER_PAGE = 20;
const PAGING = `The first page has the ${LANES_PER_PAGE} that changed last.`;

/** Imported data may lie years back, where no one would find it by stepping. */
function nothingHere(store, filters) {
  const answer = store.get("entities", { ...filters, at: store.at, order: "-since", limit: 1 });
  if (!answer) return waiting();
  const [last] = answer.items;
  if (!last) return note(`No ${kindLabel(filters.kind).toLowerCase()} fit. Change the search, or remove a filter.`);
  const jump = linkWith(rangeAround(millis(last.since) - HOUR, millis(last.since), store.now));
  return note("Nothing happened in this range. ", h("a", { href: jump }, "Go to the last change"));
}

/** A plugin's own states do not say how a run ended, so its lane has its runs. */
function runsOf(store, plugins, range) {
  const values = (field) => [field, [...new Set(plugins.map((plugin) => plugin[field]))].sort()];
  const names = Object.fromEntries(kindOf("plugin").names.map(values));
  const found = staysOf(store, { kind: "plugin_run", ...names }, range);
  const inLane = (stay) => ({ ...stay, lane: stay.id.slice(0, stay.id.lastIndexOf(".run.")) });
  return found && { ...found, stays: byEntity(found.stays).flatMap(crowded).map(inLane) };
}

function historyOf(store, kind, entities, range, lanes) {
  const id = entities.map((entity) => entity.id).sort();
  if (lanes === "ready" && kindOf(kind).probes) return verdictsOf(store, id, "readyz", range);
  return kind === "plugin" ? runsOf(store, entities, range) : staysOf(store, { kind, id }, range);
}

/** One page of entities, and then the history of only those. */
function lanesOf(store, filters, range, { cursor, lanes }) {
  const asked = { ...filters, ...range.filters, at: store.at, order: "-since", limit: LANES_PER_PAGE, cursor };
  const page = store.get("entities", asked, PROMPT);
  if (!page?.items.length) return page && { lanes: [] };
  const found = historyOf(store, filters.kind, page.items, range, lanes);
  if (!found) return undefined;
  const byId = Map.groupBy(found.stays, (stay) => stay.lane ?? stay.id);
  const lane = (entity) => ({
    key: entity.id,
    label: nameOf(entity),
    href: entityLink(entity.id),
    stays: byId.get(entity.id) ?? [],
  });
  const byName = page.items.map(lane).sort((a, b) => inNaturalOrder(a.label, b.label));
  return { lanes: byName, next: page.next, isCut: found.isCut };
}

function chart(store, filters, range, params) {
  const [found] = orLast(`timeline ${filters.kind} ${store.at}`, lanesOf(store, filters, range, params));
  if (!found) return waiting();
  const first = params.cursor && h("a", { key: "first", href: linkWith({ cursor: null }) }, "First page");
  if (!found.lanes.length) return [nothingHere(store, filters), first];
  const next = found.next && h("a", { key: "next", href: linkWith({ cursor: found.next }) }, "Next page");
  const begin = found.lanes.flatMap(({ stays }) => stays).reduce((least, { from }) => Math.min(least, from), range.to);
  const isSqueezed = begin > (range.from + range.to) / 2;
  const fitted = linkWith(rangeAround(begin, range.to, range.now));
  const fit = isSqueezed && h("a", { key: "fit", href: fitted }, "Zoom to fit");
  return [
    cutNote(found.isCut, "Some lanes are empty or end early: zoom in."),
    h("div", { key: "lanes", class: "long-names" }, laneChart(found.lanes, range, stayLink)),
    h("p", { key: "pages", class: "note page-links" }, (first || next) && h("span", {}, PAGING), first, next, fit),
  ];
}

function filterControls(kind, names, params) {
  const chip = ([field, value]) => {
    const text = `${spaced(field)}: ${value}`;
    return h("a", { href: linkWith({ [field]: null, cursor: null }), "aria-label": `Remove ${text}` }, `${text} ✕`);
  };
  return h(
    "div",
    { key: "filters", class: "choices" },
    filterBox(params),
    kind.probes && choice("Lanes", "lanes", { States: null, Readiness: "ready" }),
    Object.entries(names).map(chip),
  );
}

export function timelineView(store, params) {
  const kind = kindOf(params.kind);
  if (!kind) {
    const choices = kinds().map(({ kind }) => h("a", { href: link("timeline", { kind }) }, kindLabel(kind)));
    return {
      title: "Timeline",
      body: [titleBar("Timeline"), note("Choose what to see in time."), h("div", { class: "choices" }, choices)],
    };
  }
  const names = filtersIn("timeline", params);
  const range = rangeOf(params, store, { from: "-1h" });
  return {
    title: `${kindLabel(kind.kind)} in time`,
    body: [
      kindHeader(kind.kind, "timeline"),
      filterControls(kind, names, params),
      rangeControl(range),
      chart(store, { kind: kind.kind, ...names, q: params.q }, range, params),
    ],
  };
}
