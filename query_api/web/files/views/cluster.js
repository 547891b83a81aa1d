// Kubernetes workloads and nodes, the worst first.

import { standing } from "../catalog.js";
import { capped, choice, cutNote, filterBox, matching } from "../parts/narrowing.js";
import { named, note, since, stateOf, table, titleBar, waiting } from "../parts/widgets.js";
import { severity } from "../states.js";
import { inNaturalOrder } from "../words.js";

const RUNS_JOBS = ["Job", "CronJob"];

const worstFirst = (a, b) => severity(standing(b).tone) - severity(standing(a).tone) || inNaturalOrder(a.id, b.id);
const available = ({ controller, detail }) =>
  !RUNS_JOBS.includes(controller) && `${detail.available} of ${detail.desired}`;

function list(store, kind, open, params) {
  const found = matching(open[kind], params).toSorted(worstFirst);
  if (!found.length) return note(open[kind].length ? `No ${kind} matches.` : `There are no ${kind}s.`);
  const stays = { Name: named, State: stateOf, For: (entity) => since(entity.since, store.now) };
  const more = { Available: available, Images: ({ detail }) => Object.values(detail.images).join(", ") };
  const columns = kind === "workload" ? { ...stays, ...more } : stays;
  return [cutNote(open.isCut), capped(found, 100, (shown) => table(shown, columns))];
}

export function clusterView(store, params) {
  const [kind, title] = params.kind === "node" ? ["node", "Nodes"] : ["workload", "Workloads"];
  const open = store.open([kind]);
  const bar = titleBar(title, choice("Kind", "kind", { Workloads: null, Nodes: "node" }), filterBox(params));
  return { title, body: [bar, open ? list(store, kind, open, params) : waiting()] };
}
