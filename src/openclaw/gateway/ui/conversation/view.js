import { useMemo } from "preact/hooks";
import { can } from "../core/gateway.js";
import { useFeed } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, useTitle } from "../core/router.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loading, More, Problem } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { endIncognito, patch } from "../sessions/actions.js";
import { identity, titleOf } from "../sessions/names.js";
import { Composer } from "./composer.js";
import { withResults } from "./content.js";
import { Header } from "./header.js";
import { Item, Said } from "./items.js";
import { useScrolling } from "./scrolling.js";
import { TranscriptFeed } from "./transcript-feed.js";

export function ConversationView({ session, generation, at }) {
  const [state, feed] = useFeed(() => new TranscriptFeed(session, generation, at), []);
  const { items, earlier, error } = state;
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
    return feed.send(text);
  }

  return html`
    <${Header} session=${session} row=${row} earlier=${row && earlier} generation=${generation} />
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
              ? html`<${Messages} state=${state} feed=${feed} generation=${generation} at=${at} />`
              : !error && html`<${Loading} what="the conversation" />`
        }
      </div>
    </div>
    <div class="column dock">
      ${
        row &&
        !isAtEnd &&
        html`<button type="button" class="button to-end" onClick=${showNewest}>
          <${Icon} name="arrowDown" />Newest
        </button>`
      }
      ${error && !isGone && html`<${Problem} error=${error} retry=${() => feed.reload()} />`}
      ${row && html`<${Dock} row=${row} generation=${generation} send=${send} stop=${() => feed.abort()} />`}
    </div>
  `;
}

function Messages({ state, feed, generation, at }) {
  const { items, hasOlder, hasNewer, earlier, sessionInfo: row, sent, run } = state;
  const [first, last] = [items[0]?.position, items.at(-1)?.position];
  // The same nodes are not drawn again for each word of a reply.
  const stored = useMemo(
    () =>
      withResults(items).map(
        (item) =>
          html`<${Item}
            key=${`${state.sessionId} ${item.position}`}
            item=${item}
            isSought=${item.position === at}
          />`,
      ),
    [items],
  );
  const isRunning = row.hasActiveRun && !generation;
  return html`
    ${hasOlder && html`<${More} page=${first} load=${() => feed.loadOlder(first)}>Show older messages<//>`}
    ${
      !hasOlder &&
      generation < earlier.length &&
      html`<div class="more">
        <a class="button quiet" href=${chatLink(row, { generation: generation + 1 })}>
          <${Icon} name="rotateCcw" />Read the generation before this
        </a>
      </div>`
    }
    ${
      !items.length &&
      !sent.length &&
      html`<${Empty} icon="messagesSquare" title="No messages">
        ${generation ? "Nothing was said in this generation." : "What is said in this session appears here."}
      <//>`
    }
    ${stored}
    ${
      hasNewer
        ? html`<${More} page=${last} load=${() => feed.loadNewer(last)}>Show newer messages<//>`
        : html`<${Unstored} run=${run} isRunning=${isRunning} sent=${sent} />`
    }
    <p class="unseen" role="status">${isRunning ? "The assistant is writing." : ""}</p>
  `;
}

function Unstored({ run, isRunning, sent }) {
  return html`
    ${run?.text && html`<div class="streaming"><${Said} text=${run.text} isBrief /></div>`}
    ${isRunning && html`<div class="writing" aria-hidden="true"><span /><span /><span /></div>`}
    ${run?.errorMessage && html`<${Problem} error=${{ message: run.errorMessage }} />`}
    ${sent.map(
      ({ runId, text, reply }) => html`
        <div key=${runId}>
          <${Said}
            isUser
            text=${text}
            notes=${[reply === undefined && (isRunning ? "Queued" : "Sending")]}
          />
          ${reply && html`<${Said} text=${reply} />`}
        </div>
      `,
    )}
  `;
}

function Dock({ row, generation, send, stop }) {
  const notice = (text, action) =>
    html`<div class="notice"><${Icon} name="info" /><span>${text}</span>${action}</div>`;
  if (generation) {
    const back = html`<a class="button" href=${chatLink(row)}>Back to the current one</a>`;
    return notice("This is an earlier generation. The model no longer sees it.", back);
  }
  if (!can("write")) return notice("This credential can only read.");
  if (row.archived) {
    const unarchive = () => attempt(() => patch(row, { archived: false }));
    return notice(
      "This session is archived.",
      html`<button type="button" class="button" onClick=${unarchive}>Unarchive</button>`,
    );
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
      <span>Incognito: kept in memory only, until you end it or the gateway restarts.</span>
      <button type="button" class="button" onClick=${() => endIncognito(row)}>End thread</button>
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
