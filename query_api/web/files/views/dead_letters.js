// Dead letters, the newest first.

import { h } from "../dom.js";
import { deadLetterList, deadLettersOf } from "../parts/dead_letter_list.js";
import { filterBox, matching, pagesOf } from "../parts/narrowing.js";
import { note, titleBar, waiting } from "../parts/widgets.js";
import { linkWith } from "../route.js";
import { number } from "../words.js";

const PAGE = 100;

function list(letters, params, pages) {
  const found = matching(letters.items, params);
  const more = h("a", { href: linkWith({ pages: pages + 1 }) }, "Show more");
  return [
    found.length > 0 && deadLetterList(found),
    !found.length && !letters.next && note(letters.items.length ? "None matches." : "There are no dead letters."),
    letters.next && note(`${number(letters.items.length)} were read, and there are older ones. `, more),
  ];
}

export function deadLettersView(store, params) {
  const pages = pagesOf(params);
  const letters = deadLettersOf(store, PAGE * pages);
  const about = note("Records that were acknowledged and could not be folded. Each is kept, with its cause.");
  const body = [titleBar("Dead letters", filterBox(params)), about, letters ? list(letters, params, pages) : waiting()];
  return { title: "Dead letters", body };
}
