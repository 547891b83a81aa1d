// Says whether the screen is live, past, stale, being refolded or cut off, and what to do about it.

import { h } from "../dom.js";
import { link, linkWith } from "../route.js";
import { SIGNS } from "../states.js";
import { dateAndTime, millis, preciseTime } from "../time.js";
import { counted, number } from "../words.js";
import { badge } from "./widgets.js";

const isAhead = (at) => millis(at) > Date.now();

function summary({ at, lost, problems, stale, refolds, loading }) {
  if (lost) return ["Connection lost", "bad"];
  if (problems.length) return ["Incomplete", "warn"];
  if (refolds.length) return ["Refolding", "busy"];
  if (stale.length) return ["Stale", "warn"];
  if (loading) return ["Loading", "waiting"];
  if (!at) return ["Live", "good"];
  return isAhead(at) ? ["Future", "warn"] : ["Past", "busy"];
}

export const connectionChip = (status) => h("span", { class: "connection" }, badge(...summary(status)));

function notice(tone, title, ...text) {
  return h("p", { key: title, class: `notice ${tone}` }, h("strong", {}, `${SIGNS[tone]} ${title}`), " ", text);
}

function timeNotice(at) {
  const time = `${preciseTime(at).replace(".000", "")} UTC`;
  const back = h("a", { href: linkWith({ at: null, from: null, to: null, cursor: null }) }, "Back to live");
  return isAhead(at)
    ? notice("warn", "The future:", `${time} has not come yet. Only what is known now is shown. `, back)
    : notice("busy", "The past:", `as it was at ${time}. `, back);
}

function problemNotice(problem) {
  const start = h("a", { href: "#/" }, "start from the overview");
  const said = `${problem}. The page keeps trying. If the address is at fault, `;
  return notice("warn", "Could not be read:", said, start, ".");
}

function staleNotice(reason) {
  const [said, ...route] = reason.split("; see /api/v1/sources");
  const sources = h("a", { href: link("list", { kind: "source" }) }, "Check the sources");
  const advice = route.length ? sources : "If this lasts, look in the server's log";
  return notice("warn", "Stale data:", `${said}. The last that was known is shown. `, advice, ".");
}

function refoldNotice({ lifecycle, outdated, streams, under_way: underWay }) {
  const progress = outdated
    ? [
        `its rules have changed, and ${number(streams - outdated)} of ${counted(streams, "stream")} are worked out anew. `,
        h("progress", { value: streams - outdated, max: streams, "aria-label": `Refolding ${lifecycle}` }),
      ]
    : `${counted(underWay, "stream")} must be worked out anew.`;
  return notice("busy", `Refolding ${lifecycle}:`, progress, " States may be out of date until it ends by itself.");
}

export function notices({ at, heardUntil, lost, problems, stale, refolds }) {
  const until = heardUntil && `This is what was known at ${dateAndTime(heardUntil)} UTC. `;
  const retrying =
    "The page keeps trying, and will catch up by itself. If it does not, check that the server is running.";
  const otherwiseStale = stale.filter((reason) => !(refolds.length && reason.endsWith("folded again")));
  return h(
    "div",
    { class: "notices", role: "status" },
    lost && notice("bad", "Connection lost.", until, retrying),
    problems.map(problemNotice),
    !lost && [refolds.map(refoldNotice), otherwiseStale.map(staleNotice)],
    at && timeNotice(at),
  );
}
