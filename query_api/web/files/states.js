// How a state is shown. A tone has a colour, and also a sign and a pattern, so that colour is never needed.

// Worst first.
export const SIGNS = { bad: "✕", warn: "▲", busy: "◆", waiting: "○", good: "●", done: "✓", idle: "–" };

const ORDER = Object.keys(SIGNS);

export const severity = (tone) => ORDER.length - ORDER.indexOf(tone);

// A pod with no Ready condition says nothing of its readiness.
export const isUnreadyPod = ({ kind, state, closed, detail }) =>
  kind === "pod" && state === "running" && !closed && detail?.ready_changed && !detail.ready;
export const isPodInTrouble = (entity) => entity.kind === "pod" && !entity.closed && Boolean(entity.reason);
export const isFailing = ({ retired, state, detail }) =>
  !retired &&
  !detail.withdrawn &&
  detail.consecutive_failures > 0 &&
  (state !== "inactive" || detail.last_outcome === "failed");
