import { Composer } from "../conversation/composer.js";
import { Said } from "../conversation/items.js";
import { NEW_THREAD, sent, startThread } from "../conversation/unsent.js";
import { call, can, connection } from "../core/gateway.js";
import { useAnswer } from "../core/hooks.js";
import { html } from "../core/html.js";
import { useTitle } from "../core/router.js";
import { keptState, useValue } from "../core/state.js";
import { agentOptions, Check, Select } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Empty } from "../parts/states.js";

const INCOGNITO_HELP = `Kept in the gateway's memory only: not on disk, not in search, and gone
  after a restart. Other admins of this gateway can read it, and the model's provider still gets
  the messages.`;

// It outlasts the view as the draft does, or an incognito draft would come back as an ordinary one.
const choices = keptState("openclaw.choices", { model: "", incognito: false }, (now) =>
  now.incognito ? null : now,
);

export function NewThreadView() {
  useTitle("New thread");
  return html`
    <header class="view-header"><h1>New thread</h1></header>
    <div class="scroller">
      ${
        can("write")
          ? html`<${Form} />`
          : html`<${Empty} icon="info" title="This credential can only read">
              A new thread needs operator.write.
            <//>`
      }
    </div>
  `;
}

function Form() {
  const { agents, defaultAgent } = connection.value;
  const { agentId = defaultAgent, model, incognito } = useValue(choices);
  const starting = useValue(sent).filter(({ name }) => name === NEW_THREAD);
  const { data } = useAnswer(() => call("models.list"), []);
  const usual = agents.find(({ id }) => id === agentId)?.model;
  const others = (data?.models ?? [])
    .map(({ provider, id }) => `${provider}/${id}`)
    .filter((name) => name !== usual);

  const send = (text) => startThread({ agentId, model: model || undefined, incognito }, text);

  return html`
    <div class="column new-thread">
      <h2>${incognito ? "Start an incognito thread" : "Start a thread"}</h2>
      ${starting.map(({ text }) => html`<${Said} isUser text=${text} notes=${["Sending"]} />`)}
      <${Composer} name=${NEW_THREAD} isIncognito=${incognito} send=${send} />
      <div class="choices">
        <div>
          <span aria-hidden="true">Agent</span>
          <${Select}
            label="Agent"
            value=${agentId}
            options=${agentOptions(agents.filter((each) => each.configured))}
            onChange=${(agentId) => choices.update({ agentId, model: "" })}
          />
        </div>
        <div>
          <span aria-hidden="true">Model</span>
          <${Select}
            label="Model"
            value=${model}
            options=${[["", `${usual} (default)`], ...others.map((name) => [name, name])]}
            onChange=${(model) => choices.update({ model })}
          />
        </div>
      </div>
      <div class="incognito-choice ${incognito ? "on" : ""}">
        <${Check}
          role="switch"
          aria-describedby="incognito-help"
          checked=${incognito}
          disabled=${!can("admin")}
          onChange=${(incognito) => choices.update({ incognito })}
        >
          <${Icon} name="hatGlasses" />Incognito
        <//>
        <p id="incognito-help">
          ${can("admin") ? INCOGNITO_HELP : "An incognito thread needs operator.admin."}
        </p>
      </div>
    </div>
  `;
}
