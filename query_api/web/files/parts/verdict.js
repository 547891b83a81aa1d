// Why an entity is or is not ready and live, at the time that is shown.

import { kindOf, streamOf } from "../catalog.js";
import { get } from "../data/api.js";
import { PROMPT } from "../data/store.js";
import { h } from "../dom.js";
import { counted, number, spaced } from "../words.js";
import { causesOf } from "./failure.js";
import { shortName } from "./lane_dealing.js";
import { orLast } from "./last_answer.js";
import { PROBES, verdictLooks } from "./stays.js";
import { badge, named, quiet, since, waiting } from "./widgets.js";

const MOST_NAMED = 4;
const ORIGINS = {
  default: "the default policy",
  config: "a policy of the config file",
  engine: "the engine's own policy",
};

function culprit(member) {
  const why = causesOf(member)[0] ?? member.detail.message ?? member.reason;
  return h("p", { class: "clipped" }, named(member, shortName(member)), ` is ${member.state}`, why && `: ${why}`);
}

function verdictCard(title, verdict, now) {
  if (!verdict) return h("article", { class: "card", "aria-label": title }, h("h2", {}, title), waiting());
  const { passed, message, reason, rule, counts, failing } = verdict;
  const { state, tone } = verdictLooks(verdict);
  const member = spaced(kindOf(verdict.kind).probes.member_kind);
  const lasted = verdict.since && quiet(" for ", since(verdict.since, now));
  return h(
    "article",
    { class: `card ${tone}`, "aria-label": title },
    h("div", { class: "card-head" }, h("h2", {}, title), h("span", {}, badge(state, tone), lasted)),
    h("p", {}, passed ? message : h("strong", {}, message), quiet(` · ${reason}, under ${ORIGINS[rule.policy]}`)),
    !passed && failing.slice(0, MOST_NAMED).map(culprit),
    !passed && failing.length > MOST_NAMED && h("p", {}, quiet(`and ${number(failing.length - MOST_NAMED)} more`)),
    counts.unheard > 0 && h("p", {}, `Not yet heard from: ${counted(counts.unheard, `expected ${member}`)}.`),
  );
}

export function verdictCards(store, entity) {
  if (!kindOf(entity.kind).probes || typeof entity.ready !== "boolean" || entity.closed || entity.retired) return null;
  const params = { kind: entity.kind, ...streamOf(entity), at: store.at };
  // Asked anew as soon as the feed tells of a turn, or the card would contradict the heading for a while.
  const answer = (probe) =>
    store.poll([probe, params, entity.ready, entity.live], (signal) => get(probe, params, signal), PROMPT);
  const ask = (probe) => orLast(`${probe} ${store.at}`, answer(probe))[0];
  const card = ([probe, { title }]) => verdictCard(title, ask(probe), store.now);
  return h("div", { key: "verdicts", class: "verdicts" }, Object.entries(PROBES).map(card));
}
