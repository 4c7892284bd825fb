// A list of sessions that stays current, and grows by a page at a time.

import { Feed } from "../core/feed.js";
import { call } from "../core/gateway.js";
import { identity } from "./names.js";

const CATCH_UP_PAGES_MAX = 10;

export class ListFeed extends Feed {
  #params;

  constructor(params) {
    super({ rows: null, cursor: null });
    this.#params = params;
  }

  events = {
    "sessions.changed": (change) => {
      if (!change.sessionKey) return this.reload();
      // A row that changes moves to the top or leaves, so only the top has to be read.
      const { rows } = this.value;
      const leaves = change.reason === "delete" || change.archived !== Boolean(this.#params.archived);
      if (rows && leaves) this.update({ rows: rows.filter((row) => identity(row) !== identity(change)) });
      this.refresh();
    },
  };

  #page(cursor) {
    return call("sessions.list", { ...this.#params, cursor: cursor ?? undefined });
  }

  /** Reads from the top until that meets the rows that are known. */
  async catchUp(isStale) {
    const fresh = [];
    let page = {};
    for (let count = 0; count < CATCH_UP_PAGES_MAX; count++) {
      page = await this.#page(page.nextCursor);
      fresh.push(...page.sessions);
      const known = this.value.rows ?? [];
      const last = fresh.at(-1);
      const joint = isStale || !page.hasMore ? -1 : known.findIndex((row) => isSame(row, last));
      if (joint >= 0) {
        const rows = distinct([...fresh, ...known.slice(joint + 1)]);
        const cursor = joint === known.length - 1 ? page.nextCursor : this.value.cursor;
        return this.update({ rows, cursor, total: page.totalCount });
      }
      if (!page.hasMore || fresh.length >= known.length) break;
    }
    this.update({ rows: distinct(fresh), cursor: page.nextCursor, total: page.totalCount });
  }

  loadMore(cursor) {
    this.inTurn(async () => {
      if (cursor !== this.value.cursor) return;
      const page = await this.#page(cursor);
      this.update({ rows: distinct([...this.value.rows, ...page.sessions]), cursor: page.nextCursor });
    });
  }
}

const isSame = (one, other) => identity(one) === identity(other) && one.updatedAt === other.updatedAt;

function distinct(rows) {
  const seen = new Set();
  return rows.filter((row) => !seen.has(identity(row)) && seen.add(identity(row)));
}
