// One message, tool call or mark of a transcript.

import { useState } from "preact/hooks";
import { moment } from "../core/format.js";
import { html } from "../core/html.js";
import { Icon, IconButton } from "../parts/icon.js";
import { attempt } from "../parts/toasts.js";
import { asText, isResult, textOf } from "./content.js";
import { Markdown } from "./markdown.js";

const MARKS = {
  compaction: ["shrink", "Earlier messages were compacted"],
  branch_summary: ["shrink", "Summary of another branch"],
  reset: ["rotateCcw", "Reset"],
};

export function Item({ item, isSought }) {
  return html`
    <div class="item ${isSought ? "sought" : ""}" data-position=${item.position}>
      ${
        !item.message
          ? html`<${Mark} item=${item} />`
          : isResult(item.message)
            ? html`<${ToolCall} name=${item.message.toolName} result=${item} />`
            : html`<${Message} item=${item} />`
      }
      ${item.shortened && html`<${Shortened} />`}
    </div>
  `;
}

const Shortened = () => html`<p class="aside">This is shortened. An export has all of it.</p>`;

function Message({ item: { message, timestamp, calls } }) {
  const text = textOf(message);
  const isUser = message.role === "user";
  const notes = [
    !isUser && message.role !== "assistant" && asText(message.role),
    message.senderId && `From ${asText(message.senderId)}`,
    message.provenance?.kind === "inter_session" &&
      `From session ${asText(message.provenance.sourceSessionKey)}`,
    message.stopReason === "aborted" && "Stopped",
    timestamp && moment(timestamp),
    message.provider !== "openclaw" && asText(message.model),
  ];
  return html`
    ${(text || !calls.length) && html`<${Said} isUser=${isUser} text=${text} notes=${notes} isBrief=${calls.length > 0} />`}
    ${calls.map((each) => html`<${ToolCall} ...${each} />`)}
  `;
}

/** A person's words are shown as they were typed. */
export function Said({ isUser, text, notes = [], isBrief }) {
  return html`
    <article
      class="said ${isUser ? "user" : "assistant"}"
      aria-label=${isUser ? "User" : "Assistant"}
    >
      ${isUser ? html`<div class="bubble" dir="auto">${text}</div>` : html`<${Markdown} text=${text} />`}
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
