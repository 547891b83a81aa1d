// Any JSON object as a list of names and values.

import { h } from "../dom.js";
import { duration, exactTime, preciseTime } from "../time.js";
import { spaced } from "../words.js";

const MOST_VALUES = 50;
const MILLISECONDS_IN = { ns: 1e-6, ms: 1, seconds: 1e3 };
const UNIT = /_(ns|ms|seconds)$/;

const isObject = (value) => typeof value === "object";
const isEmpty = (value) => value === null || value === undefined || value === "" || (isObject(value) && !Object.keys(value).length);

function shown(value, unit) {
  if (Array.isArray(value)) return few(value, (each) => h("div", { class: "item" }, shown(each, unit)));
  if (isObject(value)) return value && facts(value, unit);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return exactTime(value) ? `${preciseTime(exactTime(value))} UTC` : value;
  return unit ? duration(Number(value) * MILLISECONDS_IN[unit]) : String(value);
}

function few(values, draw) {
  const left = values.length - MOST_VALUES;
  return [values.slice(0, MOST_VALUES).map(draw), left > 0 && h("div", { class: "quiet" }, `and ${left} more`)];
}

export function facts(object, unit = null) {
  const pair = ([name, value]) => {
    const ownUnit = typeof value !== "string" && UNIT.exec(name)?.[1];
    const label = spaced(ownUnit ? name.replace(UNIT, "") : name);
    return [h("dt", {}, label), h("dd", {}, shown(value, ownUnit || unit))];
  };
  const pairs = Object.entries(object).filter(([, value]) => !isEmpty(value));
  return h("dl", {}, few(pairs, pair));
}
