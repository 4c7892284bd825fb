// Short reports of what an action did.

import { sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { State, useValue } from "../core/state.js";
import { Button } from "./fields.js";
import { IconButton } from "./icon.js";

const SHOWN_MS = 12_000;
const SHOWN_MAX = 3;
const shown = new State([]);

/** Returns a function that dismisses the toast. A problem's toast does not time out. */
export function toast(text, { undo, isProblem, stays } = {}) {
  const dismiss = () => shown.set(shown.value.filter((each) => each.dismiss !== dismiss));
  shown.set([...shown.value, { text, undo, isProblem, dismiss }].slice(-SHOWN_MAX));
  if (!stays && !isProblem) setTimeout(dismiss, SHOWN_MS);
  return dismiss;
}

/** For an action that has no other place to show its failure. */
export async function attempt(action, meanwhile) {
  const dismiss = meanwhile && toast(meanwhile, { stays: true });
  try {
    await action();
  } catch (error) {
    toast(sentence(error.message), { isProblem: true });
  }
  dismiss?.();
}

export function Toasts() {
  return html`
    <div class="toasts" role="status">
      ${useValue(shown).map((each) => html`<${Toast} key=${each} ...${each} />`)}
    </div>
  `;
}

function Toast({ text, undo, isProblem, dismiss }) {
  function onUndo() {
    dismiss();
    attempt(undo);
  }
  return html`
    <div class="toast ${isProblem ? "danger" : ""}">
      <span>${text}</span>
      ${undo && html`<${Button} onClick=${onUndo}>Undo<//>`}
      <${IconButton} name="x" label="Dismiss" onClick=${dismiss} />
    </div>
  `;
}
