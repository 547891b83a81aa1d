// Records that were acknowledged and could not be folded, each with what to do about it.

import { h } from "../dom.js";
import { justAfter, preciseTime } from "../time.js";
import { copyable, phaseline } from "./copy.js";
import { disclosure, quiet } from "./widgets.js";

const LONGEST_CONTENT = 20_000;

/** The newest up to the chosen time, with their `total`. */
export function deadLettersOf(store, limit, cause = null) {
  return store.get("dead-letters", { cause, to: store.at && justAfter(store.at), total: true, limit });
}

function asText(content) {
  const text = JSON.stringify(content, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(value) : value), 2);
  return text.length > LONGEST_CONTENT ? `${text.slice(0, LONGEST_CONTENT)}\n… the API has the rest` : text;
}

function redrive(id, { action, field, example }) {
  const command = (label, ...options) => copyable(label, phaseline("dead-letters", "redrive", id, ...options));
  if (action === "replace") return command("Redrive from a file", "--body", "event.json");
  if (action !== "correct") return action === "redrive" && command("Redrive");
  return command(example === "null" ? "Redrive without it" : "Redrive corrected", "--set", `${field}=${example}`);
}

function item({ id, time, topic, origin, cause, content, advice }) {
  const { field, found, example, text } = advice;
  return h(
    "li",
    { key: id, class: "card warn letter" },
    h("div", { class: "card-head" }, h("strong", {}, cause), quiet(`${preciseTime(time)} UTC`)),
    h("p", { class: "quiet" }, `Topic ${topic || "unknown"} · from ${origin}`),
    h("p", {}, text),
    h(
      "div",
      { class: "copyables" },
      field !== null && [
        copyable("Faulty field", field),
        h("div", { class: "copyable" }, quiet("Its value"), found === null ? quiet("missing") : h("code", {}, found)),
      ],
      example !== null && example !== "null" && copyable("Example", example),
      redrive(id, advice),
      copyable("Drop", phaseline("dead-letters", "drop", id)),
    ),
    content !== null && disclosure("Content", h("pre", { tabindex: 0 }, asText(content))),
  );
}

export const deadLetterList = (letters) => h("ul", { class: "stack" }, letters.map(item));
