// Links from an entity to the others of its story.

import { streamOf } from "../catalog.js";
import { h } from "../dom.js";
import { heading } from "../words.js";
import { named, quiet, section, stateOf } from "./widgets.js";

const MOST_OF_A_KIND = 20;
const CONTROLLERS = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"];
const OPEN = { closed: false };
const PARTS = ["emulator", "recording", "cleanup"];

/** The lists to look in, each as a kind and its filters. */
function lookups(entity) {
  const stream = streamOf(entity);
  const run = { ...stream, run_id: entity.run_id };
  if (PARTS.includes(entity.kind)) return [["emulator_run", run]];
  switch (entity.kind) {
    case "core":
      return [["pipeline", stream]];
    case "plugin_run":
      return [["plugin", stream]];
    case "plugin":
      return entity.detail.run ? [["plugin_run", { ...stream, run: entity.detail.run }]] : [];
    case "pod": {
      const { cluster, namespace, node, workload } = entity;
      const [controller, name] = workload?.split("/") ?? [];
      const owner = CONTROLLERS.includes(controller) && ["workload", { cluster, namespace, controller, name, ...OPEN }];
      return [owner, node && ["node", { cluster, name: node, ...OPEN }]].filter(Boolean);
    }
    case "workload": {
      const { cluster, namespace, controller, name } = entity;
      const own = { [controller === "Job" ? "owner" : "workload"]: `${controller}/${name}` };
      return [["pod", { cluster, namespace, ...own, ...OPEN }]];
    }
    case "node":
      return [["pod", { cluster: entity.cluster, node: entity.name, ...OPEN }]];
    case "emulator_run": {
      const holder = { holder_workflow_id: entity.workflow_id, holder_run_id: entity.run_id };
      return [...PARTS.map((kind) => [kind, run]), ["lease", holder]];
    }
    case "lease": {
      const holder = { namespace: entity.holder_namespace, workflow_id: entity.holder_workflow_id };
      const runs = holder.workflow_id ? [["emulator_run", { ...holder, run_id: entity.holder_run_id || null }]] : [];
      return [["pool", stream], ...runs];
    }
    default:
      return [];
  }
}

/** `linked` are those that the timeline route joins to it. It gives them as they are now. */
export function relatedSection(store, entity, linked) {
  const wanted = store.at ? linked.map((other) => [other.kind, { ...streamOf(other), run: other.run }]) : [];
  const found = [...lookups(entity), ...wanted].flatMap(
    ([kind, filters]) => store.list("entities", { kind, ...filters, at: store.at }, MOST_OF_A_KIND)?.items ?? [],
  );
  const all = [...new Map((store.at ? found : [...found, ...linked]).map((other) => [other.id, other])).values()];
  const row = (other) =>
    h("li", { key: other.id }, h("span", {}, quiet(heading(other.kind)), h("br", {}), named(other)), stateOf(other));
  return all.length > 0 && section("Related", null, h("ul", { class: "card rows" }, all.map(row)));
}
