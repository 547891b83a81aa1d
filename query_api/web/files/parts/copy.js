// Text to be copied, and commands that are safe to paste into a shell.

import { session } from "../data/session.js";
import { h } from "../dom.js";
import { note } from "./widgets.js";

const SAID_FOR_MS = 4_000;

// A drawing must not undo what the button has just said.
let last = null;

export const shellWord = (word) => (/^[\w./:@-][\w./:@=~-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** A `phaseline` command that goes to the server of this page. */
export function phaseline(...words) {
  const { origin, pathname } = new URL(".", document.baseURI);
  return ["phaseline", ...words, "--url", origin + pathname.slice(0, -1)].map(shellWord).join(" ");
}

async function copy({ currentTarget: button }) {
  const [source, status] = ["code", "[aria-live]"].map((part) => button.closest(".copyable").querySelector(part));
  const own = (last = { text: source.textContent, said: "Copied" });
  try {
    await navigator.clipboard.writeText(own.text);
  } catch {
    // On plain http from another host there is no such clipboard.
    getSelection().selectAllChildren(source);
    if (!document.execCommand("copy")) own.said = "Selected: press Ctrl+C";
  }
  status.textContent = own.said;
  setTimeout(() => {
    if (last === own) last = null;
    if (last?.text !== own.text) status.textContent = "";
  }, SAID_FOR_MS);
}

// A line would otherwise break between the hyphens of a flag.
const withWholeFlags = (text) =>
  text.split(/(?<= )(--[a-z-]{1,20})(?= )/).map((part, place) => (place % 2 ? h("span", {}, part) : part));

export function copyable(label, text) {
  return h(
    "div",
    { key: label, class: "copyable", role: "group", "aria-label": label },
    h("span", { class: "quiet" }, label),
    h("code", {}, withWholeFlags(text)),
    h("span", { class: "said", "aria-live": "polite" }, last?.text === text && last.said),
    h("button", { onclick: copy, "aria-label": `Copy: ${label}` }, "Copy"),
  );
}

export function operatorNote() {
  return session.token && note("The commands need an operator's token in the variable PHASELINE_TOKEN.");
}
