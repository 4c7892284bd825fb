// The small signs that go with a session wherever it is shown.

import { number, roughly } from "../core/format.js";
import { html } from "../core/html.js";
import { Icon } from "../parts/icon.js";

const NEARLY_FULL_PERCENT = 80;

export function Marks({ row }) {
  return html`
    ${row.pinned && html`<${Icon} name="pin" label="Pinned" />`}
    ${row.incognito && html`<span class="badge incognito"><${Icon} name="hatGlasses" />Incognito</span>`}
    ${row.hasActiveRun && html`<span class="badge running">Running</span>`}
    ${row.status === "failed" && html`<span class="badge danger">Failed</span>`}
  `;
}

export function ContextBar({ row }) {
  const { totalTokens, contextTokens, totalTokensFresh } = row;
  const isKnown = totalTokensFresh && totalTokens !== undefined;
  const percent = isKnown ? Math.min(100, Math.round((100 * totalTokens) / contextTokens)) : 0;
  const text = isKnown
    ? `${number(totalTokens)} of ${number(contextTokens)} tokens`
    : `Not measured yet; the window has ${roughly(contextTokens)} tokens`;
  return html`
    <span class="context" title=${text}>
      <span
        class="meter ${percent >= NEARLY_FULL_PERCENT ? "high" : ""}"
        role="meter"
        aria-label="Context used"
        aria-valuenow=${percent}
        aria-valuetext=${text}
      >
        <span style=${{ width: `${percent}%` }} />
      </span>
      <span aria-hidden="true">${isKnown ? `${percent}%` : "–"}</span>
    </span>
  `;
}
