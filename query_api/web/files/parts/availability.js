// For how long an entity failed a probe in the range, when and why, and what that leaves of its objective.

import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { entityLink, linkWith } from "../route.js";
import { dateAndTime, duration, millis } from "../time.js";
import { counted } from "../words.js";
import { capped, choice, cutNote } from "./narrowing.js";
import { rangeAround } from "./range.js";
import { PROBES, verdictsOf } from "./stays.js";
import { note, quiet, section, sign, table, waiting } from "./widgets.js";

const MOST_OUTAGES = 10;

const lasting = (nanoseconds) => duration(Number(nanoseconds) / 1e6);

/** Rounded down, so that a brief outage never reads as 100%. */
const percent = (share, digits) => `${Math.floor(share * 10 ** (digits + 2) + 1e-9) / 10 ** digits}%`;

function figure(label, value, detail, tone = null) {
  const shown = h("p", { class: "figure-value" }, tone && [sign(tone), " "], value);
  return h("div", { class: "card", role: "group", "aria-label": label }, quiet(label), shown, quiet(detail));
}

function budgetFigure({ objective, budget_left: left, passed_ns: passed, failed_ns: failed }) {
  const allowed = ((Number(passed) + Number(failed)) * (100 - objective)) / 100;
  const detail = `${objective}% allows ${lasting(allowed)} in this range`;
  if (left < 0) return figure("Error budget", `${lasting(Number(failed) - allowed)} over`, detail, "bad");
  return figure("Error budget", `${percent(left, 0)} left`, detail, "good");
}

function figures(sums, failing) {
  const { ratio, objective, outages } = sums;
  const isJudged = objective !== undefined && ratio !== null;
  const isMet = sums.budget_left >= 0;
  const against = isJudged ? `${isMet ? "Meets" : "Misses"} the objective of ${objective}%` : "No objective is set";
  const longest = outages > 1 ? `, the longest ${lasting(sums.longest_outage_ns)}` : "";
  return h(
    "div",
    { class: "figures" },
    figure(failing, lasting(sums.failed_ns), outages ? `${counted(outages, "outage")}${longest}` : "No outage"),
    ratio === null
      ? figure("Available", "Not known", "All of this time is unknown")
      : figure("Available", percent(ratio, 3), against, isJudged && (isMet ? "good" : "bad")),
    isJudged && budgetFigure(sums),
    sums.unknown_ns > 0 &&
      figure("Unknown", lasting(sums.unknown_ns), "Out of sight, so neither up nor down", "warn"),
  );
}

/** Unbroken runs of failed time, whatever their reasons, as /availability counts them. `length` is cut to the range. */
function outagesIn(verdicts, from, to) {
  const runs = [];
  for (const stay of verdicts.filter((each) => each.status === "failed" && each.to >= from && each.from < to)) {
    if (runs.at(-1)?.at(-1).end === stay.start) runs.at(-1).push(stay);
    else runs.push([stay]);
  }
  return runs.map((run) => {
    const [first, last] = [run[0], run.at(-1)];
    const end = last.isOngoing ? Infinity : last.to;
    return {
      ...first,
      to: last.to,
      length: Math.min(end, to) - Math.max(first.from, from),
      reasons: [...new Set(run.map(({ reason }) => reason))],
      remarks: [first.from < from && "began earlier", last.isOngoing ? "still going" : end > to && "ended later"],
    };
  });
}

function outageTable(outages, range) {
  const around = ({ from, to }) => linkWith(rangeAround(from, to, range.now));
  const columns = {
    "Start, UTC": (outage) => h("a", { href: around(outage), title: "Zoom to it" }, dateAndTime(outage.from)),
    Length: ({ length, remarks }) => [duration(length), quiet(remarks.filter(Boolean).map((text) => `, ${text}`))],
    Reason: ({ reasons }) => reasons.join(", then "),
    Why: ({ id, start }) => h("a", { href: entityLink(id, { at: start }) }, "See that moment"),
  };
  return table(outages, columns, ({ start }) => start);
}

export function availabilitySections(store, entity, range, params) {
  const probe = params.probe === "livez" ? "livez" : "readyz";
  const answer = store.get("availability", { id: entity.id, probe, ...range.filters }, PROMPT);
  const verdicts = verdictsOf(store, entity.id, probe, range);
  const [sums] = answer?.items ?? [];
  // Some of a kind have no verdicts, such as the Jobs among workloads.
  if (!sums && entity.ready === null) return null;
  const probes = h("div", { class: "beside-title" }, choice("Probe", "probe", { Readiness: null, Liveness: "livez" }));
  if (!answer || !verdicts) return section("Availability", null, probes, waiting());
  if (!sums) return section("Availability", null, probes, note("It had no verdict in this range."));
  const outages = outagesIn(verdicts.stays, millis(sums.start), millis(sums.end)).reverse();
  return [
    section("Availability", null, probes, figures(sums, `Not ${PROBES[probe].word}`)),
    outages.length > 0 &&
      section(
        "Outages",
        sums.outages,
        cutNote(verdicts.isCut, "The latest outages are missing: zoom in."),
        capped(outages, MOST_OUTAGES, (shown) => outageTable(shown, range)),
        note(`Together they take ${lasting(sums.failed_ns)} of this range.`),
      ),
  ];
}
