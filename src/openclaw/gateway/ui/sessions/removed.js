// The sessions that were deleted or cleaned up, and can be restored.

import { Feed } from "../core/feed.js";
import { number } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { useFeed } from "../core/hooks.js";
import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { Empty, Loading, More, Problem } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { restore } from "./actions.js";
import { reasonName, titleOf } from "./names.js";

const PAGE_ROWS = 50;
const RELOADED_ROWS_MAX = 1000;

class RemovedFeed extends Feed {
  #params;

  constructor(params) {
    super({ rows: null });
    this.#params = params;
  }

  events = {
    "sessions.changed": ({ sessionKey, reason }) =>
      (!sessionKey || reason === "delete") && this.refresh(),
  };

  catchUp() {
    return this.#read(
      [],
      Math.min(RELOADED_ROWS_MAX, Math.max(PAGE_ROWS, this.value.rows?.length ?? 0)),
    );
  }

  loadMore() {
    this.inTurn(() => this.#read(this.value.rows, PAGE_ROWS));
  }

  async #read(known, limit) {
    const { sessions, hasMore } = await call("sessions.removed", {
      ...this.#params,
      offset: known.length,
      limit,
    });
    this.update({ rows: [...known, ...sessions], hasMore });
  }
}

export function RemovedTable({ agents, text, isGlob }) {
  const params = { ...agents, match: isGlob ? text : `*${text}*` };
  const [{ rows, hasMore, error }, feed] = useFeed(() => new RemovedFeed(params), []);
  if (error) return html`<${Problem} error=${error} retry=${() => feed.reload()} />`;
  if (!rows) return html`<${Loading} what="removed sessions" />`;
  if (!rows.length) {
    return html`<${Empty}
      icon="trash"
      title=${text ? "No removed key fits" : "Nothing was removed"}
    >
      Sessions that are deleted or cleaned up wait here, until they are purged.
    <//>`;
  }
  return html`
    <table class="rows" aria-label="Removed sessions">
      <thead>
        <tr>
          <th>Session</th>
          <th class="agent">Agent</th>
          <th class="reason">Reason</th>
          <th class="kind">Events</th>
          <th class="when">Gone</th>
          <th class="verb"><span class="unseen">Actions</span></th>
        </tr>
      </thead>
      <tbody>
        ${rows.map((row) => html`<${Row} key=${`${row.key} ${row.sessionId} ${row.removedAt}`} row=${row} />`)}
      </tbody>
    </table>
    ${hasMore && html`<${More} page=${rows.length} load=${() => feed.loadMore()}>Show more<//>`}
  `;
}

function Row({ row }) {
  const onClick = () => attempt(() => restore(row), "Restoring…");
  return html`
    <tr>
      <td class="name">
        <div>
          <b><bdi>${titleOf(row)}</bdi></b>
        </div>
        <p><bdi>${row.key}</bdi></p>
      </td>
      <td class="agent">${row.agentId}</td>
      <td class="reason">${reasonName(row.reason)}</td>
      <td class="kind">${number(row.events)}</td>
      <td class="when"><${Age} at=${row.removedAt} /></td>
      <td class="verb">
        ${
          can("admin") &&
          html`<button
            type="button"
            class="button"
            aria-label=${`Restore ${titleOf(row)}`}
            onClick=${onClick}
          >
            Restore
          </button>`
        }
      </td>
    </tr>
  `;
}
