// What is particular to the lists of pods, workloads and nodes.

import { INTERRUPTED, RUN_COLUMNS } from "./runs.js";

const RUNS_JOBS = ["Job", "CronJob"];

const available = ({ controller, detail }) =>
  !RUNS_JOBS.includes(controller) && `${detail.available} of ${detail.desired}`;
const images = ({ detail }) => Object.values(detail.images).join(", ");

export const KUBERNETES = {
  pod: { fields: ["node"], columns: RUN_COLUMNS, choices: [INTERRUPTED], isUnorderedByName: true },
  workload: { columns: { Available: available, Images: images } },
};
