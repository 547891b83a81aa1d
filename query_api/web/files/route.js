// The view and all its settings are in the URL's fragment: #/view?name=value.

import { exactTime } from "./time.js";

let changed = () => {};
let parsed = {}; // Every link of a drawing asks for it.

export function currentRoute() {
  const { hash } = location;
  if (hash !== parsed.hash) {
    const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(hash);
    const given = new URLSearchParams(query);
    const params = Object.fromEntries(given);
    if (given.getAll("state").length > 1) params.state = given.getAll("state");
    parsed = { hash, view, params, at: exactTime(params.at) };
  }
  return parsed;
}

/** For a query string. An array repeats its name, and null leaves it out. */
export function pairsOf(params) {
  const pairs = Object.entries(params).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return pairs.filter(([, value]) => value !== null && value !== undefined);
}

/** The chosen time goes along, unless `params` has its own. */
export function link(view, params = {}) {
  const all = pairsOf({ at: currentRoute().params.at, ...params });
  const query = String(new URLSearchParams(all));
  return `#/${view}${query && "?"}${query.replaceAll("%3A", ":")}`;
}

export const entityLink = (id, params = {}) => link("entity", { id, ...params });

/** This view with some parameters changed. Null removes one. */
export function linkWith(changes) {
  const { view, params } = currentRoute();
  return link(view, { ...params, ...changes });
}

export function goTo(view, params) {
  history.pushState(null, "", link(view, params));
  changed();
}

export function go(changes) {
  const { view, params } = currentRoute();
  goTo(view, { ...params, ...changes });
}

/** For typing and scrolling, whose every step the Back button should not retrace. */
export function adjust(changes) {
  history.replaceState(null, "", linkWith(changes));
  changed();
}

export function onRouteChange(listener) {
  changed = listener;
  addEventListener("hashchange", listener);
}
