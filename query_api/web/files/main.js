// Draws the view that the URL names, again whenever the URL or its data changes.

import { followCatalog, kindOf } from "./catalog.js";
import { session, signOut } from "./data/session.js";
import { Store } from "./data/store.js";
import { h, patch } from "./dom.js";
import { forgetLastAnswers } from "./parts/last_answer.js";
import { menuButton, navigation } from "./parts/navigation.js";
import { focusSearchOnSlash, focusWantedMatch, searchBox } from "./parts/search_box.js";
import { connectionChip, notices } from "./parts/status.js";
import { timeControl } from "./parts/time_control.js";
import { waiting } from "./parts/widgets.js";
import { currentRoute, link, onRouteChange } from "./route.js";
import { deadLettersView } from "./views/dead_letters.js";
import { entityView } from "./views/entity.js";
import { findingsView } from "./views/findings.js";
import { listView } from "./views/list.js";
import { nowView } from "./views/now.js";
import { searchView } from "./views/search.js";
import { signInView } from "./views/sign_in.js";
import { timeView } from "./views/time.js";
import { timelineView } from "./views/timeline.js";

// A view takes the store and the URL's parameters, and gives `{title, body}`.
const VIEWS = new Map([
  ["", nowView],
  ["search", searchView],
  ["list", listView],
  ["time", timeView],
  ["timeline", timelineView],
  ["findings", findingsView],
  ["dead-letters", deadLettersView],
  ["entity", entityView],
]);
const SHORTEST_REST_MS = 100;
const REST_PER_WORK = 5;

const store = new Store(drawSoon);
let pending = null;
let drawingTook = 0;
let isLoading = true; // The next request may wait for a drawing, and the user waits for both.
let drawnPlace = null;

function wrongAddress(why) {
  const start = h("a", { href: "#/" }, "Go to the overview");
  return { title: "Wrong address", body: [h("h1", {}, "Wrong address"), h("p", {}, why, " ", start)] };
}

function content({ view, params, at }) {
  if (!followCatalog(store)) return { title: "Loading", body: [h("h1", {}, "Phaseline"), waiting()] };
  if (!VIEWS.has(view)) return wrongAddress(`There is no view called “${view}”.`);
  if (params.at && !at) return wrongAddress(`“${params.at}” is not a time such as 2026-01-05T03:12:00Z.`);
  if (["list", "time"].includes(view) && !kindOf(params.kind)) {
    return wrongAddress(`There is no kind called “${params.kind ?? ""}”.`);
  }
  return VIEWS.get(view)(store, params);
}

function header(route, status) {
  return h(
    "header",
    {},
    h("button", { class: "skip", onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    menuButton(draw),
    h("a", { class: "brand", href: link("") }, h("img", { src: "page/icon.svg", alt: "" }), "Phaseline"),
    searchBox(route),
    timeControl(store),
    connectionChip(status),
    session.token && h("button", { onclick: signOut }, "Sign out"),
  );
}

// Only once, since another drawing would empty the field.
function drawSignIn() {
  if (document.querySelector(".sign-in")) return;
  store.setPaused(true);
  store.serve(null, () => {});
  patch(document.getElementById("page"), [signInView()]);
  document.title = "Sign in · Phaseline";
  document.querySelector(".sign-in input").focus();
}

function draw() {
  clearTimeout(pending);
  pending = null;
  if (session.refusal) return drawSignIn();
  const started = performance.now();
  const route = currentRoute();
  const place = `${route.view} ${route.params.kind} ${route.params.id}`;
  if (place !== drawnPlace) forgetLastAnswers();
  const { title, body } = store.serve(route.at, () => content(route));
  const status = store.status();
  const main = h(
    "main",
    { key: place, tabindex: -1, class: status.lost ? "lost" : status.problems.length > 0 && "incomplete" },
    body,
  );
  const frame = h("div", { class: "frame" }, navigation(route), h("div", { class: "view" }, notices(status), main));
  patch(document.getElementById("page"), [header(route, status), frame]);
  document.title = `${status.lost ? "Connection lost" : title} · Phaseline`;
  if (drawnPlace !== null && drawnPlace !== place) {
    scrollTo(0, 0);
    // A link of the menu is hidden once it has been followed.
    const isAdrift = document.activeElement === document.body || !document.activeElement.checkVisibility();
    if (isAdrift) document.querySelector("main").focus({ preventScroll: true });
  }
  focusWantedMatch();
  drawnPlace = place;
  isLoading = status.loading;
  drawingTook = performance.now() - started;
}

// However fast the changes come, most of the time is left for the user.
function drawSoon() {
  pending ??= setTimeout(draw, isLoading ? 0 : Math.max(SHORTEST_REST_MS, REST_PER_WORK * drawingTook));
}

// A browser allows six connections to a server, so hidden tabs must not each hold one.
function followVisibility() {
  store.setPaused(document.hidden);
  draw();
}

onRouteChange(draw);
document.addEventListener("keydown", focusSearchOnSlash);
document.addEventListener("visibilitychange", followVisibility);
followVisibility();
