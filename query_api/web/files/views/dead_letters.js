// Dead letters, the newest first.

import { h } from "../dom.js";
import { operatorNote } from "../parts/copy.js";
import { deadLetterList, deadLettersOf } from "../parts/dead_letter_list.js";
import { filterBox, pagesOf } from "../parts/narrowing.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { linkWith } from "../route.js";
import { number } from "../words.js";

const PAGE = 25;
const MOST = 10_000;

function list({ items, total, next }, params) {
  const all = h("a", { href: linkWith({ q: null }) }, "See all");
  if (!items.length && params.q) return note(`No cause has “${params.q}” in it. `, all);
  if (!items.length && params.at) return note("No dead letter that still waits had arrived by then.");
  if (!items.length) return note("There are no dead letters. Every record that arrived could be used.");
  const more = h("a", { href: linkWith({ pages: pagesOf(params) + 1 }) }, "Show more");
  return [
    operatorNote(),
    deadLetterList(items),
    next && note(`${number(items.length)} of ${number(total)} shown. `, more),
  ];
}

export function deadLettersView(store, params) {
  const letters = deadLettersOf(store, Math.min(MOST, PAGE * pagesOf(params)), params.q || null);
  const about = note(
    "Records that arrived and could not be used. Each waits until you redrive it, which sends it through again, or ",
    "drop it.",
    letters?.items.length > 0 && " Before you redrive with an example, put in the true value.",
  );
  const body = [titleBar("Dead letters", filterBox(params)), about, letters ? list(letters, params) : waiting()];
  return { title: "Dead letters", body };
}
