import { useLayoutEffect, useRef } from "preact/hooks";
import { connection } from "../core/gateway.js";
import { html } from "../core/html.js";
import { useValue } from "../core/state.js";
import { Button } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Problem } from "../parts/states.js";
import { attempt } from "../parts/toasts.js";
import { draftOf, drafts, setDraft } from "./unsent.js";

const hasKeyboard = matchMedia("(hover: hover)");

/** `stop` is given while a reply is being written. */
export function Composer({ name, isIncognito, send, stop }) {
  const isOnline = useValue(connection).phase === "online";
  const field = useRef(null);
  useValue(drafts);
  const { text = "", problem } = draftOf(name) ?? {};
  const setText = (text, problem) => setDraft({ name, text, problem, isSecret: isIncognito });
  useLayoutEffect(() => {
    if (hasKeyboard.matches) field.current.focus();
  }, []);
  useLayoutEffect(() => setText(text, problem), [isIncognito]);

  function submit(event) {
    event.preventDefault();
    const typed = field.current.value;
    if (!typed.trim() || !isOnline) return;
    if (hasKeyboard.matches) field.current.focus();
    setText("");
    send(typed);
  }

  function onKeyDown(event) {
    // While a word is being composed, as in Chinese, Enter only chooses it.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && hasKeyboard.matches)
      submit(event);
  }

  function onStop() {
    field.current.focus();
    attempt(stop);
  }

  return html`
    ${problem && html`<${Problem} error=${{ message: problem }} />`}
    <form class="composer ${isIncognito ? "incognito" : ""}" autocomplete="off" onSubmit=${submit}>
      <textarea
        ref=${field}
        rows="1"
        dir="auto"
        autocomplete="off"
        spellcheck=${!isIncognito}
        aria-label="Message"
        placeholder=${isIncognito ? "Write incognito" : "Write a message"}
        value=${text}
        onInput=${(event) => setText(event.target.value)}
        onKeyDown=${onKeyDown}
      />
      ${stop && html`<button type="button" class="button stop" onClick=${onStop}><${Icon} name="square" />Stop</button>`}
      <button
        class="button primary square"
        aria-label="Send"
        title="Send"
        disabled=${!text.trim() || !isOnline}
      >
        <${Icon} name="arrowUp" />
      </button>
    </form>
  `;
}


/** What was typed for a session that takes no message any more. */
export function KeptDraft({ name }) {
  useValue(drafts);
  const { text, problem } = draftOf(name) ?? {};
  if (!text) return null;
  return html`
    ${problem && html`<${Problem} error=${{ message: problem }} />`}
    <div class="composer">
      <textarea readonly rows="1" dir="auto" aria-label="Not sent" value=${text} />
      <${Button} onClick=${() => setDraft({ name })}>Discard<//>
    </div>
  `;
}
