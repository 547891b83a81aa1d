// An answer that is asked for again and again, never twice at once, and less often the more it costs.

import { Source } from "./source.js";

const SHORTEST_REST_MS = 2_000;
const LONGEST_RETRY_MS = 15_000;
const REST_PER_WORK = 5;

export class Poll extends Source {
  #isOutdated = false;
  #mayHurry = false;

  constructor(load, every, onChange) {
    super(onChange);
    this.load = load;
    this.every = every;
  }

  /** Ask again as soon as the cost allows. */
  hurry() {
    this.#isOutdated = true;
    if (this.#mayHurry) this.wake();
  }

  async run(signal) {
    while (!signal.aborted) {
      const started = performance.now();
      this.#isOutdated = this.#mayHurry = false;
      const [outcome] = await Promise.allSettled([this.load(signal)]);
      if (signal.aborted) return;
      this.value = outcome.value ?? this.value;
      this.settle(outcome.reason ?? null);
      const owed = Math.max(SHORTEST_REST_MS, REST_PER_WORK * (performance.now() - started));
      await this.rest(this.error ? Math.min(owed, LONGEST_RETRY_MS) : owed);
      if (signal.aborted || this.error || this.#isOutdated) continue;
      this.#mayHurry = true;
      await this.rest(this.every - owed);
    }
  }
}
