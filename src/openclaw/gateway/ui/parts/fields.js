// The controls that several views have. `autocomplete` is off, or a browser would keep the text.

import { connection } from "../core/gateway.js";
import { html } from "../core/html.js";
import { enterRows } from "./focus.js";
import { Icon } from "./icon.js";

/** Unlike a disabled button, a busy one keeps the focus. */
export function Button({ kind = "", isBusy, onClick, children, ...rest }) {
  return html`
    <button
      type="button"
      class="button ${kind}"
      aria-disabled=${isBusy || undefined}
      onClick=${isBusy ? undefined : onClick}
      ...${rest}
    >
      ${children}
    </button>
  `;
}

export function SearchField({ label, value, onChange, ...rest }) {
  return html`
    <label class="search-field">
      <${Icon} name="search" />
      <input
        type="search"
        dir="auto"
        autocomplete="off"
        spellcheck=${false}
        aria-label=${label}
        value=${value}
        onInput=${(event) => onChange(event.target.value)}
        onKeyDown=${enterRows}
        ...${rest}
      />
    </label>
  `;
}

/** `options` are pairs of a value and its name. */
export function Select({ label, value, options, onChange }) {
  return html`
    <span class="select">
      <select
        aria-label=${label}
        autocomplete="off"
        value=${value}
        onChange=${(event) => onChange(event.target.value)}
      >
        ${options.map(([each, name]) => html`<option key=${each} value=${each}>${name}</option>`)}
      </select>
      <${Icon} name="chevronRight" />
    </span>
  `;
}

export const agentOptions = (agents = connection.value.agents) =>
  agents.map(({ id, configured }) => [id, configured ? id : `${id} (not configured)`]);

export function Segments({ label, value, options, onChange }) {
  return html`
    <div class="segments" role="group" aria-label=${label}>
      ${options.map(
        ([each, name]) => html`
          <button type="button" aria-pressed=${each === value} onClick=${() => onChange(each)}>
            ${name}
          </button>
        `,
      )}
    </div>
  `;
}

export function Check({ checked, onChange, children, ...rest }) {
  return html`
    <label class="check">
      <input
        type="checkbox"
        autocomplete="off"
        checked=${checked}
        onChange=${(event) => onChange(event.target.checked)}
        ...${rest}
      />
      ${children}
    </label>
  `;
}
