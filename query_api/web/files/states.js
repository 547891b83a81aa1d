// How a state is shown. A tone has a colour, and also a sign and a pattern, so that colour is never needed.

// Worst first.
export const SIGNS = { bad: "✕", warn: "▲", busy: "◆", waiting: "○", good: "●", done: "✓", idle: "–" };

const STATES = {
  bad: `Failed Rejected failed boot_failed start_failed stop_failed upload_failed dead_lettered abandoned unreachable
    unreadable rejected timed_out lost terminated stalled not_ready`,
  warn: `RunningDegraded RollingBack StoppedPartial unknown vanished retrying expired reclaimed paused pending silent
    degraded cordoned`,
  busy: `Starting Updating Draining Deleting selected scheduled initializing cloned booting starting stopping cleanup
    progressing`,
  waiting: "Pending queued",
  good: "Running RunningAll running ready recording active open ok reachable available",
  done: "completed succeeded uploaded released resolved deleted",
};
const TONES = new Map(
  Object.entries(STATES).flatMap(([tone, states]) => states.split(/\s+/).map((state) => [state, tone])),
);
const ORDER = Object.keys(SIGNS);

export const toneOf = (state) => TONES.get(state) ?? "idle";
export const severity = (tone) => ORDER.length - ORDER.indexOf(tone);

/** The word and tone that tell an entity best, which for some kinds is more than the state. */
export function standing(entity) {
  if (entity.retired) return { word: `${entity.state}, retired`, tone: "idle" };
  if (entity.detail?.interrupted) return { word: "interrupted", tone: "idle" };
  if (entity.detail?.overdue) return { word: `${entity.state}, overdue`, tone: "warn" };
  if (isPodInTrouble(entity)) return { word: entity.state, tone: "warn" };
  if (isUnreadyPod(entity)) return { word: "not ready", tone: "busy" };
  const word = (entity.kind === "emulator_run" && entity.outcome) || entity.state;
  return { word, tone: toneOf(word) };
}

// A pod with no Ready condition says nothing of its readiness.
const isUnreadyPod = ({ kind, state, closed, detail }) =>
  kind === "pod" && state === "running" && !closed && detail?.ready_changed && !detail.ready;
export const isPodInTrouble = (entity) => entity.kind === "pod" && !entity.closed && Boolean(entity.reason);
export const isFailing = ({ retired, state, detail }) =>
  !retired &&
  !detail.withdrawn &&
  detail.consecutive_failures > 0 &&
  (state !== "inactive" || detail.last_outcome === "failed");
export const isNotReady = (pipeline) => !pipeline.retired && !pipeline.ready;
