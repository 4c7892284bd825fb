// The stored messages of a conversation, and below them those that are not stored yet.

import { useMemo } from "preact/hooks";
import { html } from "../core/html.js";
import { useValue } from "../core/state.js";
import { Icon } from "../parts/icon.js";
import { Empty, More } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { identity } from "../sessions/names.js";
import { withResults } from "./content.js";
import { Item, Said } from "./items.js";
import { sent } from "./unsent.js";

export function Messages({ state, feed, place, linkTo, isWritable }) {
  const { items, hasOlder, hasNewer, earlier, generation, sessionId, sessionInfo: row, run } = state;
  const [first, last] = [items[0]?.position, items.at(-1)?.position];
  const isRunning = row.hasActiveRun && !generation;
  const waiting = useWaiting(state);
  const isAtRest = !(isRunning || hasNewer || waiting.some(({ note }) => note));
  // Whoever wrote from a chat was told there, and can send it again.
  const isOwn = items.findLast(({ message }) => message?.role === "user")?.sender === "local";
  const retry = isWritable && isAtRest && isOwn && (() => attempt(() => feed.retry()));
  const isSought = ({ position }) => position === place.at && sessionId === (place.sessionId ?? sessionId);
  // The same nodes are not drawn again for each word of a reply.
  const stored = useMemo(
    () =>
      withResults(items).map(
        (item) =>
          html`<${Item}
            key=${`${sessionId} ${item.position}`}
            item=${item}
            words=${isSought(item) && place.words}
            load=${(index) => feed.attachment(item.position, index)}
            retry=${(item.position === last && retry) || undefined}
          />`,
      ),
    [items, Boolean(retry)],
  );
  return html`
    ${hasOlder && html`<${More} page=${first} load=${() => feed.loadOlder(first)}>Show older messages<//>`}
    ${
      !hasOlder &&
      generation < earlier.length &&
      html`<div class="more">
        <a class="button quiet" href=${linkTo(generation + 1)}>
          <${Icon} name="rotateCcw" />Read the generation before this
        </a>
      </div>`
    }
    ${
      !items.length &&
      !waiting.length &&
      html`<${Empty} icon="messagesSquare" title="No messages">
        ${generation ? "Nothing was said in this generation." : "What is said in this session appears here."}
      <//>`
    }
    ${stored}
    ${
      hasNewer
        ? html`<${More} page=${last} load=${() => feed.loadNewer(last)}>Show newer messages<//>`
        : html`<${Unstored} run=${run} isRunning=${isRunning} waiting=${waiting} />`
    }
    <p class="unseen" role="status">${isRunning ? "The assistant is writing." : ""}</p>
  `;
}

/** The messages in the gateway's queue, and then this page's own that it does not list. */
function useWaiting({ items, queued, generation, sessionInfo }) {
  const own = useValue(sent).filter(({ name }) => !generation && name === identity(sessionInfo));
  const isListed = ({ id }) =>
    queued.some(({ runId }) => runId === id) ||
    items.some(({ message }) => message?.idempotencyKey === `${id}:user`);
  return [
    ...queued.map(({ text }) => ({ text, note: "Queued" })),
    ...own
      .filter((each) => !isListed(each))
      .map(({ text, reply }) => ({ text, reply, note: reply === undefined && "Sending" })),
  ];
}

function Unstored({ run, isRunning, waiting }) {
  return html`
    ${run?.text && html`<div class="streaming"><${Said} text=${run.text} isBrief /></div>`}
    ${isRunning && html`<div class="writing" aria-hidden="true"><span /><span /><span /></div>`}
    ${waiting.map(
      ({ text, note, reply }) => html`
        <div>
          <${Said} isUser text=${text} notes=${[note]} />
          ${reply && html`<${Said} text=${reply} />`}
        </div>
      `,
    )}
  `;
}
