import { can } from "../core/gateway.js";
import { useFeed } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, useTitle } from "../core/router.js";
import { Button } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loading, Notice, Problem } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { endIncognito, patch, restore } from "../sessions/actions.js";
import { identity, titleOf } from "../sessions/names.js";
import { Composer, KeptDraft } from "./composer.js";
import { Header } from "./header.js";
import { Messages } from "./messages.js";
import { useScrolling } from "./scrolling.js";
import { TranscriptFeed } from "./transcript-feed.js";

export function ConversationView({ session, place }) {
  const [state, feed] = useFeed(() => new TranscriptFeed(session, place), []);
  const { items, earlier, generation, error } = state;
  // A session that was opened from Removed is only read. Any other comes back when someone writes.
  const removedAt = state.isRemoved ? place.removedAt : undefined;
  const isGone = error?.detail === "NO_SESSION";
  const row = isGone ? null : state.sessionInfo;
  const { scroller, isAtEnd, onScroll, toEnd } = useScrolling(state);
  useTitle(row && !row.incognito ? titleOf(row) : "Conversation");

  async function showNewest() {
    await feed.loadNewest();
    toEnd();
  }

  function send(text) {
    showNewest();
    feed.send(text);
  }

  const linkTo = (generation) =>
    chatLink(row, { generation, removedAt, sessionId: earlier[generation - 1]?.sessionId });
  const isWritable = can("write") && !generation && !removedAt && !row?.archived;

  return html`
    <${Header} ...${{ session, row, generation, linkTo }} earlier=${row && earlier} isRemoved=${removedAt} />
    ${row?.incognito && html`<${IncognitoBanner} row=${row} />`}
    <div
      class="scroller transcript"
      role="region"
      aria-label="Messages"
      tabindex="0"
      ref=${scroller}
      onScroll=${onScroll}
    >
      <div class="column">
        ${
          isGone
            ? html`<${Gone} isIncognito=${session.incognito} />`
            : items
              ? html`<${Messages} ...${{ state, feed, place, linkTo, isWritable }} />`
              : !error && html`<${Loading} what="the conversation" />`
        }
      </div>
    </div>
    <div class="column dock">
      ${
        row &&
        !isAtEnd &&
        html`<${Button} kind="to-end" onClick=${showNewest}><${Icon} name="arrowDown" />Newest<//>`
      }
      ${error && !isGone && html`<${Problem} error=${error} retry=${() => feed.reload()} />`}
      ${(isGone || (row && !isWritable && !generation)) && html`<${KeptDraft} name=${identity(row ?? session)} />`}
      ${row && html`<${Dock} ...${{ row, generation, removedAt, send }} stop=${() => feed.abort()} />`}
    </div>
  `;
}

function Dock({ row, generation, removedAt, send, stop }) {
  const notice = (text, action) => html`<${Notice} action=${action}>${text}<//>`;
  const button = (name, run) => html`<${Button} onClick=${() => attempt(run)}>${name}<//>`;
  if (removedAt) {
    const bringBack = () => restore({ ...row, removedAt });
    return notice("This session was removed.", can("admin") && button("Restore", bringBack));
  }
  if (generation) {
    const back = html`<a class="button" href=${chatLink(row)}>Back to the current one</a>`;
    return notice("This is an earlier generation. The model no longer sees it.", back);
  }
  if (!can("write")) return notice("This credential can only read.");
  if (row.archived) {
    const unarchive = () => patch(row, { archived: false });
    return notice("This session is archived.", button("Unarchive", unarchive));
  }
  return html`<${Composer}
    name=${identity(row)}
    isIncognito=${row.incognito}
    send=${send}
    stop=${row.hasActiveRun && stop}
  />`;
}

function IncognitoBanner({ row }) {
  return html`
    <div class="banner incognito">
      <span>
        Incognito: kept in memory only, until you end it or the gateway restarts. Other admins can
        read it.
      </span>
      <${Button} onClick=${() => endIncognito(row)}>End thread<//>
    </div>
  `;
}

function Gone({ isIncognito }) {
  const action = html`<a class="button" href="#/sessions">Back to sessions</a>`;
  return isIncognito
    ? html`<${Empty} icon="hatGlasses" title="This incognito thread has ended" action=${action}>
        Nothing of it was kept.
      <//>`
    : html`<${Empty} icon="trash" title="There is no such session" action=${action}>
        If it was deleted, it can be restored from Removed.
      <//>`;
}
