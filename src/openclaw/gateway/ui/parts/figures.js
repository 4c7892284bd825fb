import { html } from "../core/html.js";

/** A small table that scrolls by itself. */
export function Figures({ title, heads, rows, note }) {
  return html`
    <div>
      <h3>${title}</h3>
      <div class="figures" role="group" aria-label=${title} tabindex="0">
        <table>
          <thead>
            <tr>
              ${heads.map((head) => html`<th>${head}</th>`)}
            </tr>
          </thead>
          <tbody>
            ${rows.map(
              (cells) =>
                html`<tr>
                  ${cells.map((cell) => html`<td><bdi>${cell}</bdi></td>`)}
                </tr>`,
            )}
          </tbody>
        </table>
        ${note && html`<p>${note}</p>`}
      </div>
    </div>
  `;
}
