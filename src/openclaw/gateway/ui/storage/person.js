// All that is stored of one person, in every agent: exported, or erased for good.

import { useState } from "preact/hooks";
import { fileName, save } from "../core/files.js";
import { sentence, tally } from "../core/format.js";
import { call, post } from "../core/gateway.js";
import { useSteps } from "../core/hooks.js";
import { html } from "../core/html.js";
import { Card } from "../parts/card.js";
import { ask } from "../parts/dialog.js";
import { Button } from "../parts/fields.js";
import { Notice, Problem } from "../parts/states.js";

function extent({ purged, messagesErasedIn }) {
  const shared = tally({ "shared conversation": messagesErasedIn.length });
  const parts = [tally({ session: purged.length }), shared && `their messages in ${shared}`];
  return parts.filter(Boolean).join(", and ");
}

const leftovers = ({ unknownAuthorship, notImported, unfinished, mayStillHold }) => [
  ...unknownAuthorship.map((key) => `messages of unknown authorship stay in ${key}`),
  ...notImported,
  ...(unfinished ? ["the erasure is not finished, since a program reads the store: erase again"] : []),
  ...mayStillHold.map((place) => `a copy may remain in ${place}`),
];

export function Person() {
  const [typed, setTyped] = useState("");
  const { doing, report, warnings = [], error, perform } = useSteps();
  const person = typed.trim();
  const isBusy = Boolean(doing) || !person;

  async function look() {
    const found = await call("sessions.purge", { person, dryRun: true });
    if (found.notFound.length) throw new Error(`nothing of ${person} is stored`);
    return found;
  }

  async function download() {
    const found = await look();
    save(await post("v1/export", { person }), `${fileName(person)}.zip`);
    const unknown = found.unknownAuthorship.map((key) => `messages of unknown authorship in ${key} are left out`);
    return { report: `Exported ${extent(found)}.`, warnings: unknown };
  }

  async function erase() {
    const done = await call("sessions.purge", { person });
    return { report: `Erased ${extent(done) || "nothing more"}.`, warnings: leftovers(done) };
  }

  async function confirmErasing() {
    const found = await look();
    ask({
      title: "Erase this person for good?",
      text: html`Of <b><bdi>${person}</bdi></b>, this erases ${extent(found) || "what is left"}, with
        their attachments and the memory notes written from them. That cannot be undone.`,
      verb: "Erase",
      isDangerous: true,
      run: () => void perform("Erasing…", erase),
    });
    return {};
  }

  return html`
    <${Card} title="One person" kind="wide">
      <p>Name a channel and an id, such as <code>telegram:1001</code>, or an identity link. This covers all agents.</p>
      <div class="controls">
        <input
          type="text"
          aria-label="Person"
          autocomplete="off"
          spellcheck=${false}
          value=${typed}
          onInput=${(event) => setTyped(event.target.value)}
        />
        <${Button} isBusy=${isBusy} onClick=${() => perform("Exporting…", download)}>Export<//>
        <${Button} isBusy=${isBusy} onClick=${() => perform("Looking…", confirmErasing)}>Erase…<//>
      </div>
      ${doing && html`<p role="status">${doing}</p>`} ${error && html`<${Problem} error=${error} />`}
      ${report && html`<${Notice} tone="good" role="status">${report}<//>`}
      ${warnings.map((text) => html`<${Notice} tone="warning">${sentence(text)}<//>`)}
    <//>
  `;
}
