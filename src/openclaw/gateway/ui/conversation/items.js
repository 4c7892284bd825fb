// One message, tool call or mark of a transcript.

import { useState } from "preact/hooks";
import { moment, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { Button } from "../parts/fields.js";
import { Icon, IconButton } from "../parts/icon.js";
import { Notice } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { Attachments } from "./attachments.js";
import { asText, failureOf, isResult, textOf } from "./content.js";
import { Bubble, Markdown } from "./markdown.js";

const MARKS = {
  compaction: ["shrink", "Earlier messages were compacted"],
  branch_summary: ["shrink", "Summary of another branch"],
  reset: ["rotateCcw", "Reset"],
};

const ENDINGS = {
  stopped: "Stopped before it had answered.",
  resumed: "The gateway restarted during this turn, and went on with it from here.",
  retried: "Tried again.",
};

/** `words` is given for the item that a search has found, and `retry` for the last one. */
export function Item({ item, words, load, retry }) {
  const { position, message, attachments, shortened } = item;
  const failure = failureOf(item);
  const again = retry && html`<${Button} onClick=${retry}>Try again<//>`;
  const isUser = message?.role === "user";
  return html`
    <div class="item ${words ? "sought" : ""}" data-position=${position}>
      ${attachments && html`<${Attachments} attachments=${attachments} load=${load} isUser=${isUser} />`}
      <${Content} item=${item} words=${words} />
      ${shortened && html`<${Shortened} />`}
      ${failure && html`<${Notice} tone="danger" role=${retry && "alert"} action=${again}>${sentence(failure)}<//>`}
    </div>
  `;
}

function Content({ item, words }) {
  const { type, message } = item;
  if (isResult(message)) return html`<${ToolCall} name=${message.toolName} result=${item} />`;
  if (message) return html`<${Message} item=${item} words=${words} />`;
  if (Object.hasOwn(ENDINGS, type)) return html`<p class="aside">${ENDINGS[type]}</p>`;
  return type !== "failed" && html`<${Mark} item=${item} />`;
}

const Shortened = () => html`<p class="aside">This is shortened. An export has all of it.</p>`;

function Message({ item, words }) {
  const { message, timestamp, calls } = item;
  const text = textOf(message);
  const isUser = message.role === "user";
  const notes = [
    !isUser && message.role !== "assistant" && asText(message.role),
    message.senderId && `From ${senderOf(message)}`,
    message.provenance?.kind === "inter_session" &&
      `From session ${asText(message.provenance.sourceSessionKey)}`,
    message.stopReason === "aborted" && !failureOf(item) && "Stopped",
    timestamp && moment(timestamp),
    message.provider !== "openclaw" && asText(message.model),
  ];
  return html`
    ${
      (text || !(calls.length || failureOf(item))) &&
      html`<${Said} ...${{ isUser, text, words, notes }} isBrief=${calls.length > 0} />`
    }
    ${calls.map((each) => html`<${ToolCall} ...${each} />`)}
  `;
}

const senderOf = ({ senderName, senderId }) =>
  senderName ? `${asText(senderName)} (${asText(senderId)})` : asText(senderId);

export function Said({ isUser, text, words, notes = [], isBrief }) {
  return html`
    <article
      class="said ${isUser ? "user" : "assistant"}"
      aria-label=${isUser ? "User" : "Assistant"}
    >
      <${isUser ? Bubble : Markdown} text=${text} words=${words} />
      ${
        !isBrief &&
        html`<footer>
          <span>
            ${notes.filter(Boolean).map((note, index) => html`${index > 0 && " · "}<bdi>${note}</bdi>`)}
          </span>
          ${!isUser && navigator.clipboard && html`<${Copy} text=${text} />`}
        </footer>`
      }
    </article>
  `;
}

function Copy({ text }) {
  const [isCopied, setCopied] = useState(false);
  const copy = () => attempt(() => navigator.clipboard.writeText(text).then(() => setCopied(true)));
  return html`<${IconButton}
    name=${isCopied ? "check" : "copy"}
    label=${isCopied ? "Copied" : "Copy"}
    onClick=${copy}
    onBlur=${() => setCopied(false)}
  />`;
}

function ToolCall({ name, input, result }) {
  return html`
    <details class="tool">
      <summary>
        <${Icon} name="wrench" />
        <code>${asText(name) || "tool"}</code>
        <span class="gist">${JSON.stringify(input)?.slice(0, 200)}</span>
        ${result?.message.isError && html`<span class="badge danger">Failed</span>`}
        <${Icon} name="chevronRight" />
      </summary>
      ${
        input !== undefined &&
        html`<p>Input</p>
          <pre>${asText(input)}</pre>`
      }
      ${
        result &&
        html`<p>Result</p>
          <pre>${textOf(result.message)}</pre>`
      }
      ${result?.shortened && input !== undefined && html`<${Shortened} />`}
    </details>
  `;
}

function Mark({ item: { type, text } }) {
  const [icon, name] = MARKS[type] ?? ["info", "Notice"];
  return html`
    <details class="mark">
      <summary><${Icon} name=${icon} /><span>${name}</span><${Icon} name="chevronRight" /></summary>
      <${Markdown} text=${text || "No more is recorded."} />
    </details>
  `;
}
