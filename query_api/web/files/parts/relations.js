// How entities belong together. A relation is `{kind, filters}`, which is where to look for the others.

import { kindOf, kinds, pick, streamOf } from "../catalog.js";

/** The kinds of one lifecycle. The first is the parent of the others, as a pipeline is of its cores. */
export const family = (lifecycle) => kinds().filter((each) => each.lifecycle === lifecycle);

// The runs of one workflow share a stream, and each has members of its own.
function sharedNames(entity) {
  const isOfRun = kindOf(entity.kind).lifecycle === "workflow";
  return { ...streamOf(entity), ...(isOfRun && pick(entity, ["run_id"])) };
}

function workloadNamed({ cluster, namespace }, reference) {
  const [controller, name] = reference?.split("/") ?? [];
  const isWorkload = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"].includes(controller);
  return isWorkload && { kind: "workload", filters: { cluster, namespace, controller, name } };
}

function ownedBy({ cluster, namespace, controller, name }) {
  const own = (field) => ({ cluster, namespace, [field]: `${controller}/${name}` });
  return [
    controller === "CronJob" && { kind: "workload", filters: own("owner") },
    { kind: "pod", filters: own(controller === "Job" ? "owner" : "workload") },
  ];
}

const MEMBERS_ELSEWHERE = new Map([
  ["workload", ownedBy],
  ["node", ({ cluster, name }) => [{ kind: "pod", filters: { cluster, node: name } }]],
  ["host", ({ host }) => [{ kind: "emulator", filters: { host } }]],
]);

function holderRun({ holder_namespace: namespace, holder_workflow_id: workflow, holder_run_id: run }) {
  const filters = { namespace: namespace || null, workflow_id: workflow || null, run_id: run || null };
  return [workflow && { kind: "emulator_run", filters }];
}

function leasesHeld(run) {
  const filters = { holder_workflow_id: run.workflow_id, holder_run_id: run.run_id };
  return [{ kind: "lease", filters }];
}

const NEIGHBOURS = new Map([
  [
    "pod",
    (pod) => [
      workloadNamed(pod, pod.workload),
      pod.owner !== pod.workload && workloadNamed(pod, pod.owner),
      pod.node && { kind: "node", filters: { cluster: pod.cluster, name: pod.node } },
    ],
  ],
  ["workload", (workload) => [workloadNamed(workload, workload.owner)]],
  ["emulator_run", leasesHeld],
  ["lease", holderRun],
  ["emulator", ({ host }) => [host && { kind: "host", filters: { host } }]],
]);

function relatives(entity) {
  const [parent, ...members] = family(kindOf(entity.kind).lifecycle);
  const relation = ({ kind }) => ({ kind, filters: sharedNames(entity) });
  const isParent = parent.kind === entity.kind;
  return { parents: isParent ? [] : [relation(parent)], members: isParent ? members.map(relation) : [] };
}

/** Those that are kept in its own stream, such as cores or a declared lifecycle's members. */
export const ownMembersOf = (entity) => relatives(entity).members;

/** Those that it is made of. Each gets a lane on its page. */
export const membersOf = (entity) =>
  [...ownMembersOf(entity), ...(MEMBERS_ELSEWHERE.get(entity.kind)?.(entity) ?? [])].filter(Boolean);

/** Its parent, and what it runs on, holds or is held by. */
export const neighboursOf = (entity) =>
  [...relatives(entity).parents, ...(NEIGHBOURS.get(entity.kind)?.(entity) ?? [])].filter(Boolean);
