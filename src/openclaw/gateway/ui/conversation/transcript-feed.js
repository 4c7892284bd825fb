// The part of a transcript that is on the page, and what is still on its way there.

import { Feed } from "../core/feed.js";
import { call } from "../core/gateway.js";
import { identity, target } from "../sessions/names.js";
import { runs } from "./runs.js";
import { forget, isCommand, send, sent } from "./unsent.js";

const PAGE_ITEMS = 40;
const CATCH_UP_ITEMS = 100;

/** Besides the fields of `sessions.transcript`, its value has `run`, the reply in the making. */
export class TranscriptFeed extends Feed {
  #params;
  #around;
  #accepted = [];

  constructor(session, { sessionId, generation, removedAt, at }) {
    super({ items: null });
    this.#params = { ...target(session), sessionId, generation, removedAt };
    this.#around = at;
  }

  get #key() {
    return this.value.sessionInfo?.key ?? this.#params.key;
  }

  #isOwn = ({ name }) => name === identity(this.value.sessionInfo ?? this.#params);

  events = {
    "sessions.changed": ({ sessionKey }) => {
      if (!sessionKey) this.reload();
      else if (sessionKey === this.#key) this.refresh();
    },
    chat: ({ sessionKey, state }) => {
      if (sessionKey !== this.#key || this.value.generation) return;
      if (state === "delta") this.update({ run: runs.get(sessionKey) });
      else this.refresh();
    },
  };

  stop() {
    super.stop();
    forget((each) => this.#isOwn(each) && each.isAccepted);
  }

  #read(where) {
    this.#accepted = sent.value.filter((each) => each.isAccepted && !isCommand(each));
    return call("sessions.transcript", { ...this.#params, limit: PAGE_ITEMS, ...where });
  }

  /** Positions mean something else after a restore or a cut, and in another generation. */
  #continues(page) {
    const older = ({ earlier, generation }) => earlier.length - generation;
    return page.sessionId === this.value.sessionId && older(page) === older(this.value);
  }

  async catchUp() {
    const last = this.value.items?.at(-1);
    const page =
      last &&
      (await this.#read({ after: last.position, limit: this.value.hasNewer ? 1 : CATCH_UP_ITEMS }));
    if (!page || !this.#continues(page)) return this.#open();
    this.#append(this.value.hasNewer ? { ...page, items: [], hasNewer: true } : page);
  }

  async #open() {
    const around = this.#around;
    this.#around = undefined;
    this.#show(await this.#read({ around }));
  }

  #append(page) {
    const { items, hasOlder } = this.value;
    this.#show({ ...page, hasOlder, items: page.items.length ? [...items, ...page.items] : items });
  }

  // The store has whatever the gateway had accepted before this read, so the page's copy can go.
  #show(page) {
    this.update({ ...page, run: page.generation ? null : runs.get(page.sessionInfo.key) });
    if (!page.hasNewer) forget((each) => this.#isOwn(each) && this.#accepted.includes(each));
  }

  loadOlder(position) {
    this.inTurn(async () => {
      if (position !== this.value.items[0]?.position) return;
      const page = await this.#read({ before: position });
      if (!this.#continues(page)) return this.#open();
      this.update({ items: [...page.items, ...this.value.items], hasOlder: page.hasOlder });
    });
  }

  loadNewer(position) {
    this.inTurn(async () => {
      if (position !== this.value.items.at(-1)?.position) return;
      const page = await this.#read({ after: position });
      if (!this.#continues(page)) return this.#open();
      this.#append(page);
    });
  }

  async loadNewest() {
    if (this.value.hasNewer) await this.inTurn(() => this.#open());
  }

  send(text) {
    // Whoever writes here wants to follow the session, also through a reset.
    this.#params = { ...this.#params, sessionId: undefined, generation: undefined };
    send(this.value.sessionInfo, text);
  }

  async attachment(position, index) {
    const { sessionId, generation } = this.value;
    const where = { ...this.#params, sessionId, generation, position, index };
    const { mimeType, content } = await call("sessions.attachment", where);
    const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
    return new Blob([bytes], { type: mimeType });
  }

  retry() {
    return call("chat.retry", { sessionKey: this.#params.key, agentId: this.#params.agentId });
  }

  abort() {
    return call("chat.abort", { sessionKey: this.#params.key, agentId: this.#params.agentId });
  }
}
