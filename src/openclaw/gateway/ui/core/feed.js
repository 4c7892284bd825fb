// Gateway data that the page keeps current. Reads run one at a time, and no refresh is lost.

import { connection, listen } from "./gateway.js";
import { State } from "./state.js";

const PAUSE_MS_MIN = 150;
// The pause grows with the last read's duration, so a slow read is seldom repeated.
const PAUSE_FOR_EACH_MS = 4;

/** A subclass has `catchUp()`, and `events`: a listener for each name. */
export class Feed extends State {
  #queue = Promise.resolve();
  #stops = [];
  #isStopped = false;
  #timer = null;
  #restUntil = 0;

  start() {
    this.#isStopped = false;
    this.#stops = [
      ...Object.entries(this.events).map(([name, listener]) => listen(name, listener)),
      connection.watch(({ phase }) => phase === "online" && this.reload()),
    ];
    this.reload();
  }

  stop() {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    this.#timer = null;
    for (const stop of this.#stops) stop();
  }

  /** For when anything may have changed. */
  reload() {
    this.isStale = true;
    this.refresh();
  }

  refresh() {
    this.#timer ??= setTimeout(
      () => this.inTurn(() => this.#catchUp()),
      this.#restUntil - performance.now(),
    );
  }

  async #catchUp() {
    const began = performance.now();
    const wasStale = this.isStale;
    this.#timer = null;
    this.isStale = false;
    await this.catchUp(wasStale);
    const now = performance.now();
    this.#restUntil = now + Math.max(PAUSE_MS_MIN, PAUSE_FOR_EACH_MS * (now - began));
  }

  inTurn(read) {
    this.#queue = this.#queue.then(async () => {
      if (this.#isStopped) return;
      try {
        await read();
        if (this.value.error) this.update({ error: null });
      } catch (error) {
        this.isStale = true;
        this.update({ error });
      }
    });
    return this.#queue;
  }
}
