// The view and all its settings are in the URL's fragment: #/view?name=value.

import { exactTime } from "./time.js";

let changed = () => {};
let parsed = {}; // Every link of a drawing asks for it.

export function currentRoute() {
  const { hash } = location;
  if (hash !== parsed.hash) {
    const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(hash);
    const params = Object.fromEntries(new URLSearchParams(query));
    parsed = { hash, view, params, at: exactTime(params.at) };
  }
  return parsed;
}

/** The chosen time goes along, unless `params` has its own. */
export function link(view, params = {}) {
  const all = Object.entries({ at: currentRoute().params.at, ...params });
  const query = String(new URLSearchParams(all.filter(([, value]) => value !== null && value !== undefined)));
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
