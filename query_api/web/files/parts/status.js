// Says whether the screen is live, past, stale or cut off.

import { h } from "../dom.js";
import { linkWith } from "../route.js";
import { SIGNS } from "../states.js";
import { dateAndTime, preciseTime } from "../time.js";
import { badge } from "./widgets.js";

function summary({ at, lost, problems, stale, loading }) {
  if (lost) return ["Connection lost", "bad"];
  if (problems.length) return ["Incomplete", "warn"];
  if (stale.length) return ["Stale", "warn"];
  if (loading) return ["Loading", "waiting"];
  return at ? ["Past", "busy"] : ["Live", "good"];
}

export const connectionChip = (status) => h("span", { class: "connection" }, badge(...summary(status)));

function notice(tone, title, ...text) {
  return h("p", { key: title, class: `notice ${tone}` }, h("strong", {}, `${SIGNS[tone]} ${title}`), " ", text);
}

export function notices({ at, heardUntil, lost, problems, stale }) {
  const until = heardUntil && `This is what was known at ${dateAndTime(heardUntil)} UTC. `;
  const back = h("a", { href: linkWith({ at: null, from: null, to: null, cursor: null }) }, "Back to live");
  return h(
    "div",
    { class: "notices", role: "status" },
    lost && notice("bad", "Connection lost.", until, "The page keeps trying, and will catch up by itself."),
    problems.map((problem) => notice("warn", "Could not be read:", problem)),
    !lost && stale.map((reason) => notice("warn", "Stale data:", reason)),
    at && notice("busy", "The past:", `as it was at ${preciseTime(at).replace(".000", "")} UTC. `, back),
  );
}
