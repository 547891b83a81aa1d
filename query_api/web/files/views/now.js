// The first screen: what is wrong.

import { standing } from "../catalog.js";
import { h } from "../dom.js";
import { deadLetterList, deadLettersOf } from "../parts/dead_letter_list.js";
import { findingList, findingsOf, folded } from "../parts/finding_list.js";
import { fleet } from "../parts/fleet.js";
import { capped, cutNote } from "../parts/narrowing.js";
import { inOrderOfConcern, pipelineCards } from "../parts/pipeline_cards.js";
import { badge, named, note, section, sign, since, stateOf, table, waiting } from "../parts/widgets.js";
import { link } from "../route.js";
import { isFailing, isNotReady, isPodInTrouble } from "../states.js";
import { DAY, millis } from "../time.js";
import { counted, number } from "../words.js";
import { welcome } from "./welcome.js";

const KINDS = ["pipeline", "core", "plugin", "pod", "workload", "node", "pool", "host", "source"];
const SHOWN = 6;
const MOST_EFFECTS = 50_000;
const LETTERS_COUNTED = 20;
const MOST_NOT_READY = 1_000;

/** One trouble for each declared lifecycle that has probes. */
function declaredNotReady(store, columns) {
  const judged = (store.get("lifecycles", {})?.items ?? []).filter((each) => each.declared && each.probes);
  return judged.map(({ kind }) => {
    const list = store.list("entities", { kind, ready: false, closed: false, at: store.at }, MOST_NOT_READY);
    return {
      title: `Not ready: ${kind}`,
      items: (list?.items ?? []).filter(isNotReady),
      summary: (count) => `${number(count)} of ${kind} not ready`,
      draw: (shown) => table(shown, columns),
    };
  });
}

/** The ids of those that a finding already stands for. */
function explainedPods(store) {
  const effects = store.list("causes", { kind: "pod", at: store.at }, MOST_EFFECTS);
  return effects && new Set(effects.items.filter((each) => each.caused_by.message).map((each) => each.id));
}

/** Each kind of trouble: its items, how to sum them up and draw them, and where the rest are. */
function troubles(store, open, findings, letters) {
  const { now } = store;
  const stays = { Name: named, State: stateOf, For: (entity) => since(entity.since, now) };
  const inARow = (plugin) => plugin.detail.consecutive_failures;
  const ailing = open.pod.filter((pod) => !pod.retired && isPodInTrouble(pod));
  const explained = ailing.length ? explainedPods(store) : new Set();
  const recentLetters = (letters?.items ?? []).filter((letter) => millis(letter.time) > now - DAY);
  return [
    {
      title: "Pipelines that are not ready",
      items: inOrderOfConcern(open.pipeline.filter(isNotReady)),
      summary: (count) => `${counted(count, "pipeline")} not ready`,
      draw: (shown) => pipelineCards(shown, open.core, now),
      rest: link("pipelines", { show: "not-ready" }),
    },
    ...declaredNotReady(store, stays),
    {
      title: "Findings",
      items: folded(findings?.items ?? []),
      summary: (count) => counted(count, "finding"),
      draw: (shown) => findingList(shown, now),
      rest: link("findings"),
    },
    {
      title: "Plugins whose last run failed",
      items: open.plugin.filter(isFailing).sort((a, b) => inARow(b) - inARow(a) || a.id.localeCompare(b.id)),
      summary: (count) => `${counted(count, "plugin")} failing`,
      draw: (shown) =>
        table(shown, {
          Name: named,
          Failures: (plugin) => badge(inARow(plugin) > 1 ? `${number(inARow(plugin))} in a row` : "one", "bad"),
          "Last success": ({ detail }) => (detail.last_success ? [since(detail.last_success, now), " ago"] : "never"),
          State: stateOf,
        }),
      rest: link("plugins", { show: "failing" }),
    },
    {
      title: "Pods in trouble",
      items: explained ? ailing.filter((pod) => !explained.has(pod.id)) : [],
      summary: (count) => `${counted(count, "pod")} in trouble`,
      draw: (shown) => table(shown, { ...stays, Restarts: (pod) => pod.detail.restarts }),
      rest: link("runs", { kind: "pod", show: "open" }),
    },
    {
      title: "Out of reach",
      items: [...open.source, ...open.host].filter((each) => standing(each).tone === "bad"),
      summary: (count) => `${counted(count, "source")} out of reach`,
      draw: (shown) => table(shown, { ...stays, Why: ({ detail }) => detail.message ?? detail.error }),
    },
    {
      title: "Dead letters of the last day",
      items: recentLetters,
      isCut: recentLetters.length >= LETTERS_COUNTED,
      summary: (count) => counted(count, "dead letter"),
      draw: deadLetterList,
      rest: link("dead-letters"),
    },
  ].filter(({ items }) => items.length);
}

/** It says that all is well only when everything was read, and is fresh. */
function headline(wrong, { at, loading, lost, problems, stale }) {
  const summary = (each) => `${each.isCut ? "at least " : ""}${each.summary(each.items.length)}`;
  if (wrong.length) return ["bad", wrong.map(summary).join(" · ")];
  if (lost || problems.length || stale.length) return ["warn", "Nothing is known to be wrong, but not all can be seen"];
  if (loading) return ["waiting", "Checking…"];
  return ["good", at ? "Nothing was wrong" : "Nothing is wrong"];
}

function troubleSection({ title, items, isCut, draw, rest }) {
  const all = () => note(h("a", { href: rest }, "See all"));
  if (isCut) return section(title, null, draw(items.slice(0, SHOWN)), all());
  return section(title, items.length, capped(items, SHOWN, draw, rest));
}

export function nowView(store) {
  const open = store.open(KINDS);
  const findings = findingsOf(store, { silenced: false });
  const letters = deadLettersOf(store, LETTERS_COUNTED);
  if (!open) return { title: "Overview", body: waiting() };
  const wrong = troubles(store, open, findings, letters);
  if (KINDS.every((kind) => !open[kind].length) && !store.at) {
    const anything = store.get("intervals", { limit: 1 });
    if (anything?.items.length === 0) return { title: "No events yet", body: [welcome(), wrong.map(troubleSection)] };
  }
  const [tone, title] = headline(wrong, store.status());
  const phrases = title.split(/(?<=·) /).map((phrase) => [h("span", { class: "phrase" }, phrase), " "]);
  const calm = note("Pipelines that are not ready, findings, failing plugins and pods, and dead letters appear here.");
  return {
    title,
    body: [
      h("h1", { class: `headline ${tone}` }, sign(tone), h("span", {}, phrases)),
      cutNote(open.isCut || findings?.next),
      h("div", { class: "columns" }, h("div", {}, wrong.length ? wrong.map(troubleSection) : calm), fleet(open)),
    ],
  };
}
