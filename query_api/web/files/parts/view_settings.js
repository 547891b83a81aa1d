// Which parameters in the address of a kind's view are its settings, and which are filters.

import { pick } from "../catalog.js";

const OF_EVERY_VIEW = ["kind", "at", "cursor", "pages"];
// To a list, `from` is a filter and no range.
const OWN = { list: ["q"], timeline: ["q", "from", "to", "lanes"], time: ["from", "to", "state", "step"] };

export const sharedSettings = (view, other) => OWN[view].filter((name) => OWN[other].includes(name));

/** The API refuses a misspelt filter, so all that is no setting goes to it. */
export function filtersIn(view, params) {
  const isFilter = (name) => !OF_EVERY_VIEW.includes(name) && !OWN[view].includes(name);
  return pick(params, Object.keys(params).filter(isFilter));
}
