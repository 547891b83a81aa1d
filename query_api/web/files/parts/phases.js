// An entity's states in time: the whole life of a run, or the recent past of what lasts.

import { pick, streamOf } from "../catalog.js";
import { h } from "../dom.js";
import { link } from "../route.js";
import { SECOND, duration, preciseTime } from "../time.js";
import { laneChart, lanesPerPage } from "./lanes.js";
import { capped, cutNote } from "./narrowing.js";
import { entityLanes, poolLanes, stayLink, staysOf } from "./stays.js";
import { note, quiet, section, stateBadge, table, waiting } from "./widgets.js";
import { rangeFilters, rangeOf } from "./zoom.js";

// What each lasting kind is drawn with, and the fields that name its zoomable timeline.
const PIPELINE_SCOPE = ["engine", "group", "pipeline"];
const LASTING = {
  pipeline: { kinds: "pipeline,core", scope: PIPELINE_SCOPE },
  core: { scope: PIPELINE_SCOPE },
  plugin: { kinds: "plugin_run", scope: ["node"] },
  pool: { kinds: "pool,lease", scope: ["namespace", "workflow_id"], lanesOf: poolLanes },
  workload: {},
  node: {},
  host: {},
  source: {},
};

function recentPast(store, entity) {
  const { kinds, scope, lanesOf = entityLanes } = LASTING[entity.kind];
  const which = kinds ? { kind: kinds, ...streamOf(entity) } : { id: entity.id };
  const found = staysOf(store, { ...which, ...rangeFilters(rangeOf({}, store.now), store.at) });
  const lanes = found && lanesOf(found.stays);
  const chart = (shown) => (shown.length ? laneChart(shown, rangeOf({}, found.until), stayLink) : note("Nothing ran."));
  return section(
    "Last 15 minutes",
    null,
    found ? [cutNote(found.isCut), capped(lanes, lanesPerPage(lanes, 17), chart)] : waiting(),
    scope && note(h("a", { href: link("timeline", pick(entity, scope)) }, "Open the zoomable timeline")),
  );
}

function wholeLife(store, entity) {
  const parts = { kind: "emulator_run,emulator,recording,cleanup", ...streamOf(entity), run_id: entity.run_id };
  const found = staysOf(store, entity.kind === "emulator_run" ? parts : { id: entity.id });
  if (!found?.stays.length) return section("Phases", null, found ? note("None is known.") : waiting());
  const from = Math.min(...found.stays.map((stay) => stay.from));
  const to = Math.max(...found.stays.map((stay) => stay.to));
  const margin = (to - from || SECOND) / 50;
  const columns = {
    Phase: (stay) => [stateBadge(stay.kind, stay.state), stay.reason && [" ", quiet(stay.reason)]],
    "From, UTC": (stay) => [h("time", {}, preciseTime(stay.start)), stay.estimated && quiet(" estimated")],
    Lasted: (stay) => !stay.closed && `${duration(stay.to - stay.from)}${stay.isOngoing ? " so far" : ""}`,
  };
  const own = found.stays.filter((stay) => stay.id === entity.id);
  return section(
    "Phases",
    null,
    laneChart(entityLanes(found.stays), { from: from - margin, to: to + margin }, stayLink),
    capped(own, 50, (shown) => table(shown, columns, (stay) => `${stay.start} ${stay.state}`)),
  );
}

export const phasesSection = (store, entity) => (entity.kind in LASTING ? recentPast : wholeLife)(store, entity);
