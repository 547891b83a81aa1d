// Shows where the words of a search occur in a text.

import { h } from "../dom.js";

const LEAD = 60;

/** The parts between the matches are at even places. A slash parts words, as names are shown with spaces around it. */
function split(text, query) {
  const words = (query ?? "").split(/[\s/]+/).filter(Boolean);
  const patterns = words.sort((a, b) => b.length - a.length).map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  return patterns.length ? String(text).split(new RegExp(`(${patterns.join("|")})`, "iu")) : [String(text)];
}

const marked = (parts) => parts.map((part, place) => (place % 2 ? h("mark", {}, part) : part));

export const highlighted = (text, query) => marked(split(text, query));
export const hasMatch = (text, query) => split(text, query).length > 1;

/** Begins shortly before the first match, so that clipping a long line does not hide it. */
export function excerpt(text, query) {
  const [before, ...rest] = split(text, query);
  return marked([rest.length && before.length > LEAD ? `…${before.slice(-LEAD)}` : before, ...rest]);
}
