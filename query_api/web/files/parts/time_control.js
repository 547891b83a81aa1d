// Takes every view to a time in the past.

import { h } from "../dom.js";
import { go } from "../route.js";
import { DAY, HOUR, MINUTE, SECOND, dateAndTime, duration, exactTime, iso, millis } from "../time.js";

const UNITS = { s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const FORMS = "Type a time in UTC, such as 2026-01-05 03:12, 03:12 or -15m";

// A chosen range could hide the chosen time.
const travel = (at) => go({ at, from: null, to: null, cursor: null });
const wholeSecond = (time) => iso(Math.floor(time / SECOND) * SECOND);

/** As RFC 3339, or null. A time of day is on the day that is shown. */
function read(text, shown, present) {
  const [, count, unit] = /^-(\d{1,5})([smhd])$/.exec(text) ?? [];
  if (unit) return wholeSecond(present - count * UNITS[unit]);
  const dated = (/^\d\d:/.test(text) ? `${iso(shown).slice(0, 10)} ${text}` : text).replace(" ", "T");
  return [dated, `${dated}Z`, `${dated}T00:00Z`].find(exactTime) ?? null;
}

export function timeControl(store) {
  const travelTo = (time) => travel(millis(exactTime(time)) < store.present ? time : null);
  const step = (span) =>
    h(
      "button",
      {
        "aria-label": `${span < 0 ? "Back" : "Forward"} ${duration(Math.abs(span))}`,
        disabled: span > 0 && !store.at,
        onclick: () => travelTo(wholeSecond(store.now + span)),
      },
      `${span < 0 ? "−" : "+"}${duration(Math.abs(span))}`,
    );
  const onkeydown = ({ key, currentTarget: field }) => {
    field.setCustomValidity("");
    if (key !== "Enter") return;
    const time = read(field.value.trim(), store.now, store.present);
    if (time) return travelTo(time);
    field.setCustomValidity(FORMS);
    field.reportValidity();
  };
  const value = dateAndTime(store.now);
  return h(
    "div",
    { class: "time-control", role: "group", "aria-label": "Time" },
    h("span", { class: "joined" }, [-HOUR, -5 * MINUTE, 5 * MINUTE].map(step)),
    h("input", { "aria-label": "Time shown, in UTC", title: FORMS, enterkeyhint: "go", value, onkeydown }),
    h("span", { class: "quiet" }, "UTC"),
    h("button", { disabled: !store.at, onclick: () => travel(null) }, "Now"),
  );
}
