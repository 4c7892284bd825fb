// Each chart is a list with its figures in it, so that it reads without the picture too.

import { html } from "../core/html.js";

const LABELLED_MAX = 7;
const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
const largest = (parts) => Math.max(...parts.map(({ value }) => value));

/** One bar of all parts, and its legend. A part is `{name, value}`. */
export function Stack({ label, parts, format }) {
  const total = parts.reduce((sum, { value }) => sum + value, 0);
  const shown = parts
    .map((part, index) => ({ ...part, tint: `tint-${index}` }))
    .filter(({ value }) => value);
  return html`
    <div class="stack" aria-hidden="true">
      ${shown.map(({ name, value, tint }) => html`<span class=${tint} title=${name} style=${{ flexGrow: value }} />`)}
    </div>
    <ul class="legend" aria-label=${label}>
      ${shown.map(
        ({ name, value, tint }) => html`
          <li>
            <span class="swatch ${tint}" />
            <span>${name}</span>
            <b>${format(value)}</b>
            <span class="share">${Math.round((100 * value) / total) || "<1"}%</span>
          </li>
        `,
      )}
    </ul>
  `;
}

/** With many parts, a column shows its figure and name only under the pointer. */
export function Columns({ label, parts, format }) {
  return html`
    <ul class="columns ${parts.length > LABELLED_MAX ? "dense" : ""}" aria-label=${label}>
      ${parts.map(
        ({ name, value }) => html`
          <li>
            <span class="plot">
              <span style=${{ height: percent(value, largest(parts)) }}>
                <b>${format(value)}</b>
              </span>
            </span>
            <span>${name}</span>
          </li>
        `,
      )}
    </ul>
  `;
}

/** A part may have a `link`. */
export function Bars({ label, parts, format }) {
  return html`
    <ul class="bars" aria-label=${label}>
      ${parts.map(
        ({ name, value, link }) => html`
          <li>
            ${link ? html`<a href=${link}><bdi>${name}</bdi></a>` : html`<span title=${name}><bdi>${name}</bdi></span>`}
            <span class="meter"><span style=${{ width: percent(value, largest(parts)) }} /></span>
            <b>${format(value)}</b>
          </li>
        `,
      )}
    </ul>
  `;
}
