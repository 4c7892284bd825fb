// A list of sessions that stays current, and grows by a page at a time.

import { Feed } from "../core/feed.js";
import { call } from "../core/gateway.js";
import { identity, TITLED } from "./names.js";

const CATCH_UP_PAGES_MAX = 40;

export class ListFeed extends Feed {
  #params;
  #pagesWanted = 1;
  #changedAt = new Map(); // by row, since the last read

  constructor(params) {
    super({ rows: null, cursor: null });
    this.#params = params;
  }

  events = {
    "sessions.changed": (change) => {
      // An edit may change a row in its place, or bring one back into the middle of the list.
      if (!change.sessionKey || change.reason === "patch") return this.reload();
      this.#changedAt.set(identity(change), change.reason === "delete" ? null : change.updatedAt);
      this.refresh();
    },
  };

  #page(cursor) {
    return call("sessions.list", { ...this.#params, cursor: cursor ?? undefined });
  }

  /** A row that is written to moves to the top, so this reads until it meets a known one. */
  async catchUp(isStale) {
    const changedAt = this.#changedAt;
    this.#changedAt = new Map();
    const isCurrent = (row) =>
      !changedAt.has(identity(row)) || changedAt.get(identity(row)) === row.updatedAt;
    const hasPiledUp = this.value.rows?.length > 2 * this.#pagesWanted * this.#params.limit;
    const known = isStale || hasPiledUp ? [] : this.value.rows.filter(isCurrent);
    const fresh = [];
    let page = {};
    for (let count = 1; ; count++) {
      page = await this.#page(page.nextCursor);
      fresh.push(...page.sessions);
      const total = page.totalCount;
      if (!page.hasMore || count === Math.min(this.#pagesWanted, CATCH_UP_PAGES_MAX)) {
        this.#pagesWanted = count;
        return this.update({ rows: distinct(fresh), cursor: page.nextCursor, total });
      }
      const joint = known.findIndex((row) => isSame(row, fresh.at(-1)));
      if (joint >= 0)
        return this.update({ rows: distinct([...fresh, ...known.slice(joint + 1)]), total });
    }
  }

  loadMore(cursor) {
    this.inTurn(async () => {
      if (cursor !== this.value.cursor) return;
      const page = await this.#page(cursor);
      this.#pagesWanted++;
      this.update({
        rows: distinct([...this.value.rows, ...page.sessions]),
        cursor: page.nextCursor,
      });
    });
  }
}

/** The rows of some keys of one agent, as a function of the key. */
export async function lookUp(agentId, keys) {
  const { sessions } = await call("sessions.list", { ...TITLED, agentId, keys, archived: "all" });
  return (key) => sessions.find((row) => row.key === key) ?? { key, agentId };
}

const isSame = (one, other) =>
  identity(one) === identity(other) && one.updatedAt === other.updatedAt;

function distinct(rows) {
  const seen = new Set();
  return rows.filter((row) => !seen.has(identity(row)) && seen.add(identity(row)));
}
