// The part of a transcript that is on the page, and what is still on its way there.

import { Feed } from "../core/feed.js";
import { call } from "../core/gateway.js";
import { randomId } from "../core/router.js";
import { target } from "../sessions/names.js";
import { textOf } from "./content.js";
import { runs } from "./runs.js";

const PAGE_ITEMS = 40;
const CATCH_UP_ITEMS = 100;

/**
 * Besides the fields of `sessions.transcript`, its value has `run`, the reply in the making, and
 * `sent`, this page's messages that the transcript does not hold: queued ones, and commands.
 */
export class TranscriptFeed extends Feed {
  #params;
  #around;
  #unanswered = null;

  constructor(session, generation, around) {
    super({ items: null, sent: [], run: generation ? null : runs.get(session.key) });
    this.#params = { ...target(session), generation };
    this.#around = around;
  }

  get #key() {
    return this.value.sessionInfo?.key ?? this.#params.key;
  }

  events = {
    "sessions.changed": ({ sessionKey }) => {
      if (!sessionKey) this.reload();
      else if (sessionKey === this.#key) this.refresh();
    },
    chat: ({ sessionKey, runId, state, message }) => {
      if (sessionKey !== this.#key || this.#params.generation) return;
      if (state === "delta") return this.update({ run: runs.get(sessionKey) });
      const ended = (each) => (each.runId === runId ? { ...each, reply: textOf(message) } : each);
      this.update({ sent: this.value.sent.map(ended) });
      this.refresh();
    },
  };

  #read(where) {
    return call("sessions.transcript", { ...this.#params, limit: PAGE_ITEMS, ...where });
  }

  /** Positions mean something else after a reset, a restore or a cut. */
  #continues(page) {
    return (
      page.sessionId === this.value.sessionId && page.earlier.length === this.value.earlier.length
    );
  }

  async catchUp() {
    const last = this.value.items?.at(-1);
    const page =
      last &&
      (await this.#read({ after: last.position, limit: this.value.hasNewer ? 1 : CATCH_UP_ITEMS }));
    if (!page || !this.#continues(page)) return this.#open();
    if (this.value.hasNewer) return this.#show({ sessionInfo: page.sessionInfo });
    this.#append(page);
  }

  async #open() {
    const around = this.#around;
    this.#around = undefined;
    this.#show(await this.#read({ around }));
  }

  #append({ items, hasNewer, sessionInfo }) {
    this.#show({
      items: items.length ? [...this.value.items, ...items] : this.value.items,
      hasNewer,
      sessionInfo,
    });
  }

  // Items and `sent` change in one update, so a message never shows twice or disappears.
  #show(fields) {
    const stored = new Set((fields.items ?? []).map((item) => item.message?.idempotencyKey));
    const sent = this.value.sent.filter(({ runId }) => !stored.has(`${runId}:user`));
    const run = this.#params.generation ? null : runs.get(fields.sessionInfo.key);
    this.update({ ...fields, sent, run });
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

  async send(text) {
    // Sent again after a break, a message keeps its id, and is not stored twice.
    const runId = this.#unanswered?.text === text ? this.#unanswered.runId : randomId();
    const { key, agentId } = this.#params;
    const forget = () =>
      this.update({ sent: this.value.sent.filter((each) => each.runId !== runId) });
    this.#unanswered = { text, runId };
    this.update({
      sent: [...this.value.sent.filter((each) => each.reply === undefined), { runId, text }],
    });
    try {
      const { status } = await call("chat.send", {
        sessionKey: key,
        agentId,
        message: text,
        idempotencyKey: runId,
      });
      this.#unanswered = null;
      if (status !== "started") forget();
      this.refresh();
    } catch (error) {
      forget();
      throw error;
    }
  }

  abort() {
    return call("chat.abort", { sessionKey: this.#params.key, agentId: this.#params.agentId });
  }
}
