// The sessions that were deleted or cleaned up, and can be restored.

import { Feed } from "../core/feed.js";
import { number } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { html } from "../core/html.js";
import { chatLink } from "../core/router.js";
import { Age } from "../parts/age.js";
import { Button } from "../parts/fields.js";
import { useRowKeys } from "../parts/focus.js";
import { Empty, More } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { restore } from "./actions.js";
import { reasonName, titleOf } from "./names.js";
import { NoMatch } from "./table.js";

const PAGE_ROWS = 50;
const RELOADED_ROWS_MAX = 1000;

export class RemovedFeed extends Feed {
  #params;

  constructor(params) {
    super({ rows: null });
    this.#params = params;
  }

  events = {
    "sessions.changed": ({ sessionKey, reason }) => {
      // A write to a removed session brings it back.
      const isListed = this.value.rows?.some(({ key }) => key === sessionKey);
      if (!sessionKey || reason === "delete" || isListed) this.refresh();
    },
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

export function RemovedTable({ rows, hasMore, feed, isFiltered }) {
  const rowKeys = useRowKeys();
  if (!rows.length && isFiltered) return html`<${NoMatch} />`;
  if (!rows.length) {
    return html`<${Empty} icon="trash" title="Nothing was removed">
      Sessions that are deleted or cleaned up wait here, until they are purged.
    <//>`;
  }
  return html`
    <table class="rows" aria-label="Removed sessions" ...${rowKeys}>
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
  const { key, agentId, sessionId, removedAt } = row;
  const onClick = () => attempt(() => restore(row), "Restoring…");
  return html`
    <tr data-row>
      <td class="name">
        <div>
          <a href=${chatLink(row, { sessionId, removedAt })}><bdi>${titleOf(row)}</bdi></a>
        </div>
        <p><bdi>${key}</bdi></p>
      </td>
      <td class="agent">${agentId}</td>
      <td class="reason">${reasonName(row.reason)}</td>
      <td class="kind">${number(row.events)}</td>
      <td class="when"><${Age} at=${removedAt} /></td>
      <td class="verb">
        ${can("admin") && html`<${Button} aria-label=${`Restore ${titleOf(row)}`} onClick=${onClick}>Restore<//>`}
      </td>
    </tr>
  `;
}
