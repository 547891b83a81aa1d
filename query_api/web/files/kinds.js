// For each kind of entity: its list route, and the fields that name it.

const PIPELINE = ["engine", "group", "pipeline"];
const PLUGIN = ["node", "goal", "plugin"];
const WORKLOAD = ["cluster", "namespace", "controller", "name"];
const WORKFLOW = ["namespace", "workflow_id"];

// `stream` has the fields that its whole stream shares, and `shown` those that make its name.
export const KINDS = {
  pipeline: { route: "pipelines", stream: PIPELINE, shown: PIPELINE },
  core: { route: "cores", stream: PIPELINE, shown: [...PIPELINE, "core"] },
  plugin: { route: "plugins", stream: PLUGIN, shown: ["node", "plugin"] },
  plugin_run: { route: "plugin-runs", stream: PLUGIN, shown: ["node", "plugin", "run"] },
  goal: { route: "goals", stream: ["node"], shown: ["node", "name", "goal"] },
  pod: { route: "pods", stream: ["cluster", "uid"], shown: ["cluster", "namespace", "name"] },
  workload: { route: "workloads", stream: [...WORKLOAD, "uid"], shown: WORKLOAD },
  node: { route: "nodes", stream: ["cluster", "name", "uid"], shown: ["cluster", "name"] },
  emulator_run: { route: "emulator-runs", stream: WORKFLOW, shown: WORKFLOW },
  emulator: { route: "emulators", stream: WORKFLOW, shown: ["workflow_id", "serial"] },
  recording: { route: "recordings", stream: WORKFLOW, shown: ["workflow_id", "serial"] },
  cleanup: { route: "cleanups", stream: WORKFLOW, shown: ["workflow_id", "step"] },
  pool: { route: "pools", stream: WORKFLOW, shown: WORKFLOW },
  lease: { route: "leases", stream: WORKFLOW, shown: ["workflow_id", "lease"] },
  host: { route: "hosts", stream: ["host"], shown: ["host"] },
  source: { route: "sources", stream: ["topic", "subject", "source"], shown: ["topic", "subject", "source"] },
};

const isGiven = (value) => value !== null && value !== undefined && value !== "";

export const pick = (entity, fields) => Object.fromEntries(fields.map((field) => [field, entity[field]]));
export const streamOf = (entity) => pick(entity, KINDS[entity.kind]?.stream ?? []);
export const streamKey = (entity) => JSON.stringify(streamOf(entity));

export function nameOf(entity) {
  const parts = (KINDS[entity.kind]?.shown ?? []).map((field) => entity[field]).filter(isGiven);
  return parts.join(" / ") || entity.id;
}

export const holderOf = (lease) => lease.holder_workflow_id || lease.holder_run_id || lease.lease;
