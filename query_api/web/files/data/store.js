// Views ask for data as they draw, and get undefined until it has come. What a drawing did not ask for is dropped.

import { MINUTE, SECOND, millis } from "../time.js";
import { Problem, get, getList } from "./api.js";
import { Feed } from "./feed.js";
import { Poll } from "./poll.js";

// How often to ask again, and whether a change on the feed is a reason to ask sooner.
export const PROMPT = { every: 15 * SECOND, followsFeed: true };
export const BRISK = { every: 3 * SECOND };
const STEADY = { every: 10 * SECOND };
export const SLOW = { every: MINUTE };
// For an answer whose freshness is that of the whole server, in a view that is about one thing.
export const ASIDE = { ...STEADY, isAside: true };

export class Store {
  /** The chosen time, or null for the present. */
  at = null;
  #sources = new Map();
  #asked = new Set();
  #isPaused = false;
  #heardUntil = null;
  #refolds = [];

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** The time that is shown. It stands still while the connection is lost. */
  get now() {
    return this.at ? millis(this.at) : this.present;
  }

  /** The server's time, or in the past, where no feed tells it, the browser's. */
  get present() {
    return this.#heardUntil ?? Date.now();
  }

  serve(at, draw) {
    if (at) this.#heardUntil = null;
    this.at = at;
    this.#asked.clear();
    const drawn = draw();
    // Only a feed tells promptly that the connection is lost, so a view that needs none gets a small one.
    if (![...this.#asked].some((source) => source instanceof Feed)) this.follow(["retirement"]);
    this.#refolds = (this.status().stale.length && this.get("refolds", {}, BRISK)?.items) || [];
    for (const [key, source] of this.#sources) {
      if (this.#asked.has(source) && !this.#isPaused) source.start();
      else source.stop();
      if (!this.#asked.has(source)) this.#sources.delete(key);
    }
    return drawn;
  }

  /** Takes effect with the next drawing. */
  setPaused(isPaused) {
    this.#isPaused = isPaused;
  }

  #use(identity, create) {
    const key = JSON.stringify([this.at, identity]);
    if (!this.#sources.has(key)) this.#sources.set(key, create());
    this.#asked.add(this.#sources.get(key));
    return this.#sources.get(key).value;
  }

  /** The past changes only with late events, so it is always read slowly. */
  poll(identity, load, pace = STEADY) {
    const { every, followsFeed } = this.at ? SLOW : pace;
    const traits = { followsFeed, isAside: pace.isAside };
    return this.#use(identity, () => Object.assign(new Poll(load, every, this.onChange), traits));
  }

  get(path, params, pace) {
    return this.poll([path, params], (signal) => get(path, params, signal), pace);
  }

  list(path, params, most, pace) {
    return this.poll([path, params, most], (signal) => getList(path, params, most, signal), pace);
  }

  /** The live entities of some kinds. The past has no feed. */
  follow(kinds, names = {}) {
    if (this.at) return undefined;
    const params = { kind: kinds.join(","), ...names };
    return this.#use(params, () => {
      let wasLost = false;
      const feed = new Feed(params, (hasNews) => {
        if (feed.value) this.#heardUntil = millis(feed.value.freshness.as_of);
        for (const poll of this.#sources.values()) {
          if (poll instanceof Poll && hasNews && (poll.followsFeed || wasLost)) poll.hurry();
        }
        wasLost = Boolean(feed.error);
        this.onChange();
      });
      return feed;
    });
  }

  /** How far what is on the screen can be trusted. */
  status() {
    const sources = [...this.#asked];
    const errors = sources.map((source) => source.error).filter(Boolean);
    const freshnesses = sources.map((source) => !source.isAside && source.value?.freshness).filter(Boolean);
    return {
      at: this.at,
      heardUntil: this.#heardUntil,
      loading: sources.some((source) => source.isAwaited),
      lost: errors.some((error) => !(error instanceof Problem)),
      problems: [...new Set(errors.filter((error) => error instanceof Problem).map((error) => error.message))],
      refolds: this.#refolds,
      stale: [...new Set(freshnesses.filter((each) => each.stale).map((each) => each.reason))],
    };
  }
}
