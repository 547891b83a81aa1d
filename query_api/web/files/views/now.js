// The first screen: what is wrong, what changed, and what there is.

import { kinds } from "../catalog.js";
import { BRISK } from "../data/store.js";
import { h } from "../dom.js";
import { changes } from "../parts/changes.js";
import { deadLettersOf } from "../parts/dead_letter_list.js";
import { fleet } from "../parts/fleet.js";
import { capped } from "../parts/narrowing.js";
import { lineOf, lineOfLetters, troubleList } from "../parts/troubles.js";
import { disclosure, note, section, sign, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { counted, number } from "../words.js";
import { welcome } from "./welcome.js";

const SHOWN = 15;

/** It says that all is well only when everything was read, and is fresh. */
function headline(lines, silenced, isRead, { at, lost, problems, stale }) {
  const bad = lines.filter(({ tone }) => tone === "bad").length;
  const parts = [bad && counted(bad, "problem"), lines.length > bad && counted(lines.length - bad, "warning")];
  if (lines.length) return [bad ? "bad" : "warn", parts.filter(Boolean).join(" and ")];
  if (lost || problems.length || stale.length) return ["warn", "Nothing is known to be wrong, but not all can be seen"];
  if (!isRead) return ["waiting", "Checking…"];
  return ["good", `Nothing ${at ? "was" : "is"} wrong${silenced.length ? ", apart from what is silenced" : ""}`];
}

function wrong(lines, silenced, { at, now }) {
  const draw = (shown) => troubleList(shown, now);
  const calm = note("Findings, failed health checks, bad states and dead letters appear here, the worst first.");
  return section(
    at ? "What was wrong" : "What is wrong",
    null,
    lines.length ? capped(lines, SHOWN, draw) : calm,
    silenced.length > 0 &&
      disclosure(
        `${number(silenced.length)} silenced`,
        capped(silenced, SHOWN, draw),
        note(h("a", { href: link("findings") }, "See the silences in force")),
      ),
  );
}

export function nowView(store) {
  const overview = store.get("overview", { at: store.at }, BRISK);
  const letters = deadLettersOf(store, 1);
  const lately = changes(store); // Now, so that its requests do not wait for the overview's.
  if (!overview) return { title: "Overview", body: [h("h1", {}, "Overview"), waiting()] };
  const lines = overview.items.filter((each) => !each.silenced).map(lineOf);
  const silenced = overview.items.filter((each) => each.silenced).map(lineOf);
  if (letters?.total) lines.push(lineOfLetters(letters));
  if (
    !store.at &&
    !overview.freshness.stale &&
    !Object.keys(overview.open).length &&
    !kinds().some((each) => each.has_data)
  ) {
    return { title: "No events yet", body: [welcome(), lines.length > 0 && wrong(lines, silenced, store)] };
  }
  const [tone, title] = headline(lines, silenced, Boolean(letters), store.status());
  return {
    title,
    body: [
      h("h1", { class: `headline ${tone}` }, sign(tone), title),
      h("div", { class: "overview" }, h("div", {}, wrong(lines, silenced, store), lately), fleet(overview.open)),
    ],
  };
}
