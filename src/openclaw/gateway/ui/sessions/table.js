import { counted, number } from "../core/format.js";
import { can } from "../core/gateway.js";
import { html } from "../core/html.js";
import { chatLink } from "../core/router.js";
import { Age } from "../parts/age.js";
import { useRowKeys } from "../parts/focus.js";
import { MenuButton } from "../parts/menu.js";
import { Empty, More } from "../parts/states.js";
import { actionsFor } from "./actions.js";
import { ContextBar, Marks } from "./marks.js";
import { identity, kindName, lastWritten, titleOf } from "./names.js";

export function SessionTable({ rows, cursor, total, feed, archived, isFiltered }) {
  const rowKeys = useRowKeys();
  if (!rows.length && !cursor)
    return html`<${Nothing} archived=${archived} isFiltered=${isFiltered} />`;
  return html`
    <table class="rows" aria-label="Sessions" ...${rowKeys}>
      <thead>
        <tr>
          <th>Session</th>
          <th class="agent">Agent</th>
          <th class="kind">Kind</th>
          <th class="model">Model</th>
          <th class="used">Context</th>
          <th class="when">Age</th>
          <th class="tools"><span class="unseen">Actions</span></th>
        </tr>
      </thead>
      <tbody>
        ${rows.map((row) => html`<${Row} key=${identity(row)} row=${row} />`)}
      </tbody>
    </table>
    ${cursor && html`<${More} page=${cursor} load=${() => feed.loadMore(cursor)}>Show more<//>`}
    <p class="tally">${cursor && `${number(rows.length)} of `}${counted(total, "session")}</p>
  `;
}

function Row({ row }) {
  const title = titleOf(row);
  return html`
    <tr data-row>
      <td class="name">
        <div>
          <a href=${chatLink(row)} title=${row.key}><bdi>${title}</bdi></a>
          <${Marks} row=${row} />
        </div>
        <p><bdi>${row.lastMessagePreview?.replace(/\*\*|`+|^#+ /gm, "") ?? "No messages"}</bdi></p>
      </td>
      <td class="agent">${row.agentId}</td>
      <td class="kind">${kindName(row.kind)}</td>
      <td class="model" title=${`${row.modelProvider}/${row.model}`}>${row.model}</td>
      <td class="used"><${ContextBar} row=${row} /></td>
      <td class="when"><${Age} at=${lastWritten(row)} /></td>
      <td class="tools">
        <${MenuButton} label=${`Actions for ${title}`} items=${() => actionsFor(row)} />
      </td>
    </tr>
  `;
}

export const NoMatch = () => html`
  <${Empty} icon="search" title="No session fits">
    The filter looks at titles, keys and models, and a glob has to fit the whole key. Search looks
    inside the messages.
  <//>
`;

function Nothing({ archived, isFiltered }) {
  if (isFiltered) return html`<${NoMatch} />`;
  if (archived) {
    return html`<${Empty} icon="archive" title="Nothing is archived">
      An archived session takes no new messages, and no cleanup removes it.
    <//>`;
  }
  const action = can("write") && html`<a class="button primary" href="#/new">Start a thread</a>`;
  return html`<${Empty} icon="messagesSquare" title="No sessions yet" action=${action}>
    Conversations appear here as they happen, from this page or from a chat network.
  <//>`;
}
