// Draws the view that the URL names, again whenever the URL or its data changes.

import { followCatalog } from "./catalog.js";
import { session, signOut } from "./data/session.js";
import { Store } from "./data/store.js";
import { h, patch } from "./dom.js";
import { connectionChip, notices } from "./parts/status.js";
import { timeControl } from "./parts/time_control.js";
import { waiting } from "./parts/widgets.js";
import { currentRoute, link, onRouteChange } from "./route.js";
import { clusterView } from "./views/cluster.js";
import { deadLettersView } from "./views/dead_letters.js";
import { entityView } from "./views/entity.js";
import { findingsView } from "./views/findings.js";
import { nowView } from "./views/now.js";
import { pipelinesView } from "./views/pipelines.js";
import { pluginsView } from "./views/plugins.js";
import { poolsView } from "./views/pools.js";
import { runsView } from "./views/runs.js";
import { signInView } from "./views/sign_in.js";
import { timelineView } from "./views/timeline.js";

// A view takes the store and the URL's parameters, and gives `{title, body}`.
const VIEWS = new Map([
  ["", { tab: "Overview", draw: nowView }],
  ["pipelines", { tab: "Pipelines", draw: pipelinesView }],
  ["plugins", { tab: "Plugins", draw: pluginsView }],
  ["cluster", { tab: "Cluster", draw: clusterView }],
  ["runs", { tab: "Runs", draw: runsView }],
  ["pools", { tab: "Pools", draw: poolsView }],
  ["timeline", { draw: timelineView }],
  ["findings", { tab: "Findings", draw: findingsView }],
  ["dead-letters", { tab: "Dead letters", draw: deadLettersView }],
  ["entity", { draw: entityView }],
]);
const SHORTEST_REST_MS = 100;
const REST_PER_WORK = 5;

const store = new Store(drawSoon);
let pending = null;
let drawingTook = 0;
let drawnPlace = null;

function wrongAddress(why) {
  const start = h("a", { href: "#/" }, "Go to the overview");
  return { title: "Wrong address", body: [h("h1", {}, "Wrong address"), h("p", {}, why, " ", start)] };
}

function content({ view, params, at }) {
  if (!followCatalog(store)) return { title: "Loading", body: [h("h1", {}, "Phaseline"), waiting()] };
  if (!VIEWS.has(view)) return wrongAddress(`There is no view called “${view}”.`);
  if (params.at && !at) return wrongAddress(`“${params.at}” is not a time such as 2026-01-05T03:12:00Z.`);
  return VIEWS.get(view).draw(store, params);
}

function header(route, status) {
  const tabs = [...VIEWS].filter(([, { tab }]) => tab);
  const current = (view) => view === route.view && "page";
  return h(
    "header",
    {},
    h("button", { class: "skip", onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h("a", { class: "brand", href: link("") }, h("img", { src: "page/icon.svg", alt: "" }), "Phaseline"),
    h(
      "nav",
      { "aria-label": "Views" },
      tabs.map(([view, { tab }]) => h("a", { href: link(view), "aria-current": current(view) }, tab)),
    ),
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
  const { title, body } = store.serve(route.at, () => content(route));
  const status = store.status();
  const place = `${route.view} ${route.params.id}`;
  const main = h(
    "main",
    { key: place, tabindex: -1, class: status.lost ? "lost" : status.problems.length > 0 && "incomplete" },
    body,
  );
  patch(document.getElementById("page"), [header(route, status), notices(status), main]);
  document.title = `${status.lost ? "Connection lost" : title} · Phaseline`;
  if (drawnPlace !== null && drawnPlace !== place) {
    scrollTo(0, 0);
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  }
  drawnPlace = place;
  drawingTook = performance.now() - started;
}

// However fast the changes come, most of the time is left for the user.
function drawSoon() {
  pending ??= setTimeout(draw, Math.max(SHORTEST_REST_MS, REST_PER_WORK * drawingTook));
}

// A browser allows six connections to a server, so hidden tabs must not each hold one.
function followVisibility() {
  store.setPaused(document.hidden);
  draw();
}

onRouteChange(draw);
document.addEventListener("visibilitychange", followVisibility);
followVisibility();
