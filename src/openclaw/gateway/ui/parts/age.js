import { moment, span } from "../core/format.js";
import { html } from "../core/html.js";
import { State, useValue } from "../core/state.js";

const ticks = new State(0);
setInterval(() => ticks.set(ticks.value + 1), 30_000);

export function Age({ at, long }) {
  useValue(ticks);
  const passed = span(Date.now() - at);
  const text = long ? (passed ? `${passed} ago` : "just now") : passed || "now";
  return html`<span class="age" title=${moment(at)}>${text}</span>`;
}
