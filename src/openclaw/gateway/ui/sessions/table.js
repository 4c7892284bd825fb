import { counted, number } from "../core/format.js";
import { can } from "../core/gateway.js";
import { useFeed } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink } from "../core/router.js";
import { Age } from "../parts/age.js";
import { MenuButton } from "../parts/menu.js";
import { Empty, Loading, More, Problem } from "../parts/states.js";
import { actionsFor } from "./actions.js";
import { ListFeed } from "./list-feed.js";
import { ContextBar, Marks } from "./marks.js";
import { identity, kindName, TITLED, titleOf } from "./names.js";

const PAGE = { ...TITLED, limit: 50, includeLastMessage: true };

export function SessionTable({ agents, archived, text, isGlob }) {
  const params = { ...PAGE, ...agents, archived, [isGlob ? "match" : "search"]: text };
  const [{ rows, cursor, total, error }, feed] = useFeed(() => new ListFeed(params), []);
  const problem = error && html`<${Problem} error=${error} retry=${() => feed.reload()} />`;
  if (!rows) return problem || html`<${Loading} what="sessions" lines=${10} />`;
  if (!rows.length && !cursor)
    return problem || html`<${Nothing} archived=${archived} text=${text} isGlob=${isGlob} />`;
  return html`
    ${problem}
    <table class="rows" aria-label="Sessions" onKeyDown=${moveBetweenRows}>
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
    <tr>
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
      <td class="when"><${Age} at=${row.updatedAt} /></td>
      <td class="tools">
        <${MenuButton} label=${`Actions for ${title}`} items=${() => actionsFor(row)} />
      </td>
    </tr>
  `;
}

function moveBetweenRows(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = side && event.target.closest("tr")[side]?.querySelector(event.target.localName);
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function Nothing({ archived, text, isGlob }) {
  if (text) {
    const hint = isGlob
      ? "A glob has to fit the whole key: try a * at both ends."
      : "The filter looks at keys, labels and models. Search looks inside the messages.";
    return html`<${Empty} icon="search" title="No session fits">${hint}<//>`;
  }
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
