// Records that were acknowledged and could not be folded.

import { get } from "../data/api.js";
import { h } from "../dom.js";
import { preciseTime } from "../time.js";
import { badge, disclosure, quiet } from "./widgets.js";

const PAGE = 100;
const MOST_PAGES = 50;
const LONGEST_CONTENT = 20_000;

/** The newest up to the chosen time. The route takes no time, so the past is reached by paging back to it. */
export function deadLettersOf(store, wanted) {
  const { at } = store;
  return store.poll(["dead-letters", wanted], async (signal) => {
    const items = [];
    let page = {};
    for (let turn = 0; turn < MOST_PAGES && items.length < wanted && page.next !== null; turn++) {
      page = await get("dead-letters", { limit: at ? PAGE : Math.min(PAGE, wanted), cursor: page.next }, signal);
      items.push(...page.items.filter((letter) => !at || letter.time <= at));
    }
    return { ...page, items };
  });
}

function asText(content) {
  const text = JSON.stringify(content, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(value) : value), 2);
  return text.length > LONGEST_CONTENT ? `${text.slice(0, LONGEST_CONTENT)}\n… the API has the rest` : text;
}

export function deadLetterList(letters) {
  const item = ({ id, time, topic, origin, cause, content }) =>
    h(
      "li",
      { key: id, class: "card warn" },
      h("div", { class: "card-head" }, badge(topic || "unknown topic", "warn"), quiet(`${preciseTime(time)} UTC`)),
      h("p", {}, h("strong", {}, cause)),
      h(
        "p",
        { class: "quiet" },
        `From ${origin}`,
        !content && ". It could not be decoded, so its content is not shown.",
      ),
      content && disclosure("Content", h("pre", { tabindex: 0 }, asText(content))),
    );
  return h("ul", { class: "stack" }, letters.map(item));
}
