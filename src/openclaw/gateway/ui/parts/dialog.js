// A question that has to be answered before something is done.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { html } from "../core/html.js";
import { State, useValue } from "../core/state.js";
import { Problem } from "./states.js";

const asked = new State(null);

/** `{title, text, verb, isDangerous, field: {label, value}, run}`. It stays open if `run` fails. */
export const ask = (question) => asked.set(question);

export function DialogHost() {
  const question = useValue(asked);
  return question && html`<${Dialog} key=${question} question=${question} />`;
}

function Dialog({ question }) {
  const { title, text, verb, isDangerous, field, run } = question;
  const dialog = useRef(null);
  const [value, setValue] = useState(field?.value ?? "");
  const [{ isBusy, error }, setOutcome] = useState({});
  useLayoutEffect(() => {
    dialog.current.showModal();
    dialog.current.querySelector("input")?.select();
  }, []);

  async function submit(event) {
    event.preventDefault();
    setOutcome({ isBusy: true });
    try {
      await run(value);
      dialog.current?.close();
    } catch (error) {
      setOutcome({ error });
    }
  }

  return html`
    <dialog
      ref=${dialog}
      aria-labelledby="question"
      onClose=${() => asked.value === question && asked.set(null)}
    >
      <form onSubmit=${submit} autocomplete="off">
        <h2 id="question">${title}</h2>
        <p>${text}</p>
        ${
          field &&
          html`<input
            type="text"
            dir="auto"
            maxlength="512"
            aria-label=${field.label}
            value=${value}
            onInput=${(event) => setValue(event.target.value)}
          />`
        }
        ${error && html`<${Problem} error=${error} />`}
        <footer>
          <button type="button" class="button" onClick=${() => dialog.current.close()}>
            Cancel
          </button>
          <button class="button ${isDangerous ? "danger" : "primary"}" disabled=${isBusy}>
            ${verb}
          </button>
        </footer>
      </form>
    </dialog>
  `;
}
