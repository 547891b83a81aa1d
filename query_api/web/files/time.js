// Times as the API writes them: UTC with nine digits, so that text order is time order. Numbers are milliseconds.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;

/** In the API's form, or null if it is no time. */
export function exactTime(text) {
  const [, whole, fraction = "", zone] = RFC_3339.exec(text ?? "") ?? [];
  const time = Date.parse(whole + zone);
  // The browser would take 31 February for a day in March.
  if (Number.isNaN(time) || !iso(Date.parse(`${whole.slice(0, 10)}T00:00Z`)).startsWith(whole.slice(0, 10))) return null;
  return `${iso(time).slice(0, 19)}.${fraction.padEnd(9, "0")}Z`;
}

export const iso = (time) => new Date(time).toISOString().replace(".000Z", "Z");
export const millis = (text) => Date.parse(`${text.slice(0, 19)}Z`) + Number(text.slice(19, -1)) * SECOND;

/** The API's `to` leaves out its own instant, and `at` includes it. */
export const justAfter = (text) => iso(Date.parse(text) + 1);

export const dateAndTime = (time) => iso(time).slice(0, 19).replace("T", " ");
export const preciseTime = (text) => text.slice(0, 23).replace("T", " ");

export function duration(span) {
  if (span <= 0) return "0s";
  if (span < 1) return "<1ms";
  if (span < SECOND - 0.5) return `${Math.round(span)}ms`;
  if (span < 10 * SECOND) return `${Number((span / SECOND).toFixed(1))}s`;
  const whole = Math.round(span);
  const parts = [
    [Math.floor(whole / DAY), "d"],
    [Math.floor(whole / HOUR) % 24, "h"],
    [Math.floor(whole / MINUTE) % 60, "m"],
    [Math.floor(whole / SECOND) % 60, "s"],
  ];
  const first = parts.findIndex(([count]) => count);
  return parts
    .slice(first, first + 2)
    .filter(([count]) => count)
    .map((part) => part.join(""))
    .join(" ");
}

/** In whole seconds, since it is shown ticking. */
export const age = (text, now) => duration(Math.floor((now - millis(text)) / SECOND) * SECOND);

export const latestFirst = (a, b) => (a.since < b.since) - (a.since > b.since);
