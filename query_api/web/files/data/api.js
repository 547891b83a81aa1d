// Every request that the page makes goes through here.

import { pairsOf } from "../route.js";
import { session } from "./session.js";

const ROOT = new URL("api/v1/", document.baseURI);
const LONGEST_ANSWER_MS = 120_000;
const LONGEST_SNAPSHOT_MS = 30_000;
const LONGEST_SILENCE_MS = 8_000; // The feed speaks about once a second.

/** The server answered, and said why it cannot do it. Any other error means that it was not reached. */
export class Problem extends Error {}

export function addressOf(path, params = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(pairsOf(params));
  return url.href;
}

async function send(path, params, signal) {
  const headers = session.token ? { authorization: `Bearer ${session.token}` } : {};
  const response = await fetch(addressOf(path, params), { signal, headers, cache: "no-store" });
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  if (isProblem) {
    const { detail } = await response.json();
    if (response.status === 401 || (response.status === 403 && session.token)) session.refusal = detail;
    throw new Problem(detail);
  }
  const isVerdict = response.status === 503 && ["livez", "readyz"].includes(path);
  if (!response.ok && !isVerdict) throw new Error(`HTTP ${response.status}`);
  return response;
}

// A double would round a 64-bit integer, such as a time in nanoseconds.
function parse(text) {
  const exact = (_, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value;
  return JSON.parse(text, /[:,[] ?-?\d{16}/.test(text) ? exact : undefined);
}

const turns = new Map();
// When the feed finds the link dead, requests that are under way will never be answered either.
let link = new AbortController();

/**
 * Requests to one route take turns. The server works on after a request is dropped, so `signal` cancels only one that
 * is still waiting.
 */
export function get(path, params, signal) {
  const answer = (turns.get(path) ?? Promise.resolve()).then(async () => {
    signal.throwIfAborted();
    const response = await send(path, params, AbortSignal.any([link.signal, AbortSignal.timeout(LONGEST_ANSWER_MS)]));
    return parse(await response.text());
  });
  turns.set(path, Promise.allSettled([answer]));
  return answer;
}

/** Up to `most` items of a list. If there are more, `next` is set. */
export async function getList(path, params, most, signal) {
  let list = { items: [] };
  do {
    const limit = Math.min(most - list.items.length, 10_000);
    const page = await get(path, { ...params, limit, cursor: list.next }, signal);
    list = { ...page, items: list.items.concat(page.items) };
  } while (list.next && list.items.length < most);
  return list;
}

async function* lines(body, onChunk) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    onChunk();
    const parts = chunk.value.split("\n");
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop();
    yield* parts;
  }
}

/** Server-Sent Events as `[name, data]`. Throws if the server falls silent, as it does behind a dead link. */
export async function* events(path, params, signal) {
  const connection = new AbortController();
  let watchdog;
  const expectWithin = (time) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => {
      connection.abort();
      link.abort();
      link = new AbortController();
    }, time);
  };
  try {
    expectWithin(LONGEST_SNAPSHOT_MS);
    const response = await send(path, params, AbortSignal.any([signal, connection.signal]));
    let name = "";
    let data = "";
    let patience = LONGEST_SNAPSHOT_MS;
    for await (const line of lines(response.body, () => expectWithin(patience))) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (!line.trim() && data) {
        yield [name, parse(data)];
        name = data = "";
        expectWithin((patience = LONGEST_SILENCE_MS));
      }
    }
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}
