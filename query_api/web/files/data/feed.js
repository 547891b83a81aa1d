// A set of entities, kept current by /changes. Each connection starts with a snapshot, so nothing is missed.

import { events } from "./api.js";
import { Source } from "./source.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5_000;

export class Feed extends Source {
  #entities = new Map();

  /** `onChange` is told whether the entities changed, or only their freshness. */
  constructor(params, onChange) {
    super(onChange);
    this.params = params;
  }

  async run(signal) {
    let retry = FIRST_RETRY_MS;
    while (!signal.aborted) {
      let error = new Error("the feed ended");
      try {
        for await (const [name, data] of events("changes", this.params, signal)) {
          this.#take(name, data);
          if (name !== "snapshot") retry = FIRST_RETRY_MS;
        }
      } catch (thrown) {
        error = thrown;
      }
      if (signal.aborted) return;
      this.settle(error);
      // At odd times, so that many screens do not ask for their snapshots at once.
      await this.rest(retry * (0.5 + Math.random()));
      retry = Math.min(2 * retry, LONGEST_RETRY_MS);
    }
  }

  #take(name, data) {
    if (name === "freshness") {
      this.value = { ...this.value, freshness: data.freshness };
    } else if (name === "snapshot" || name === "update") {
      if (name === "snapshot") this.#entities.clear();
      for (const id of data.removed ?? []) this.#entities.delete(id);
      for (const entity of data.items) this.#entities.set(entity.id, entity);
      this.value = { items: [...this.#entities.values()], freshness: data.freshness };
    }
    this.settle(null, name !== "freshness");
  }
}
