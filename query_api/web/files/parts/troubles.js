// What is wrong, with one line for each cause.

import { kindLabel, kindOf } from "../catalog.js";
import { h } from "../dom.js";
import { entityLink, link } from "../route.js";
import { counted, heading, spaced } from "../words.js";
import { subjectLink, tally } from "./finding_list.js";
import { badge, quiet, since } from "./widgets.js";

const wordOf = ({ basis, name }) => (basis === "not_ready" ? "Not ready" : heading(name));

/** The words for many alike, and the list that has them. */
function many({ basis, name, kind, count, names, silenced }) {
  const things = kindLabel(kind, count);
  if (basis === "finding")
    return [`${things} have this finding`, link("findings", { rule: name, kind, ...names, silenced })];
  const list = (filter) => link("list", { kind, ...names, ...filter });
  if (basis === "not_ready") return [`${things} are not ready`, list({ ready: false })];
  if (kindOf(kind)?.states.includes(name)) return [`${things} are ${name}`, list({ state: name })];
  return [`${things}: ${name}`, list(kind === "plugin" ? { failing: true } : { reason: name, closed: false })];
}

/** From an item of /overview. */
export function lineOf(trouble) {
  const { basis, name, kind, id, count, names, message, why, explains, also, tone } = trouble;
  const own = basis === "finding" ? subjectLink({ kind, id, ...names }) : entityLink(id);
  const [text, href] = count > 1 ? many(trouble) : [message, own];
  return {
    key: `${basis} ${name} ${kind} ${count > 1 ? "" : id}`,
    tone: trouble.silenced ? "idle" : tone === "bad" ? "bad" : "warn",
    word: wordOf(trouble),
    text,
    href,
    notes: [
      basis !== "not_ready" && Object.keys(explains).length > 0 && `Accounts for ${tally(explains)}`,
      also.length > 0 && `Also: ${also.map(spaced).join(", ")}`,
      count > 1 && `The oldest: ${message}`,
      why,
    ],
    since: trouble.since,
    finding: basis === "finding" && count === 1 && link("findings", { id }),
  };
}

/** From a page of /dead-letters with its totals. */
export function lineOfLetters({ items, total, oldest }) {
  const text = `${counted(total, "record")} could not be used`;
  const notes = [`The latest: ${items[0]?.cause}`];
  return { key: "letters", tone: "warn", word: "Dead letters", text, href: link("dead-letters"), notes, since: oldest };
}

export function troubleList(lines, now) {
  const row = ({ key, tone, word, text, href, notes, since: start, finding }) =>
    h(
      "li",
      { key },
      badge(word, tone),
      h(
        "div",
        {},
        h("a", { href, class: "clipped" }, text),
        notes.some(Boolean) && h("span", { class: "quiet clipped" }, notes.filter(Boolean).join(" · ")),
      ),
      h("span", { class: "when" }, quiet("for ", since(start, now)), finding && h("a", { href: finding }, "Finding")),
    );
  return h("ul", { class: "lines troubles" }, lines.map(row));
}
