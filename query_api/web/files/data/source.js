// What a feed and a poll share: the latest value, the latest error, and a loop that can be stopped and started again.

export class Source {
  value;
  error = null;
  /** Nothing has come since it was started, so any value is from before a pause. */
  isAwaited = true;
  #running = null;
  #wake = () => {};

  constructor(onChange) {
    this.onChange = onChange;
  }

  start() {
    if (this.#running) return;
    this.#running = new AbortController();
    this.isAwaited = true;
    this.run(this.#running.signal);
  }

  stop() {
    this.#running?.abort();
    this.#running = null;
    this.wake();
  }

  settle(error, hasNews = false) {
    this.error = error;
    this.isAwaited = false;
    this.onChange(hasNews);
  }

  /** Ends early on `wake`. */
  rest(time) {
    return new Promise((resolve) => {
      this.#wake = resolve;
      setTimeout(resolve, time);
    });
  }

  wake() {
    this.#wake();
  }
}
