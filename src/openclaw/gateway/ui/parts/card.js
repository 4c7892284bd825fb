import { html } from "../core/html.js";

export function Card({ title, kind = "", figure, note, children }) {
  return html`
    <section class="card ${kind}">
      <h2>${title}</h2>
      ${figure && html`<p class="figure">${figure} <span>${note}</span></p>`} ${children}
    </section>
  `;
}
