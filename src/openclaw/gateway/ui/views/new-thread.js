import { useState } from "preact/hooks";
import { Composer } from "../conversation/composer.js";
import { call, can, connection } from "../core/gateway.js";
import { useAnswer } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, go, useTitle } from "../core/router.js";
import { agentOptions, Check, Select } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Empty } from "../parts/states.js";

const INCOGNITO_HELP = `Kept in the gateway's memory only: not on disk, not in search, and gone
  after a restart. The model's provider still gets the messages.`;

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
  const [agentId, setAgent] = useState(defaultAgent);
  const [model, setModel] = useState("");
  const [incognito, setIncognito] = useState(false);
  const { data } = useAnswer(() => call("models.list"), []);
  const usual = agents.find(({ id }) => id === agentId)?.model;
  const others = (data?.models ?? [])
    .map(({ provider, id }) => `${provider}/${id}`)
    .filter((name) => name !== usual);

  async function send(message) {
    const { key } = await call("sessions.create", {
      agentId,
      model: model || undefined,
      incognito,
      message,
    });
    go(chatLink({ key, agentId, incognito }));
  }

  return html`
    <div class="column new-thread">
      <h2>${incognito ? "Start an incognito thread" : "Start a thread"}</h2>
      <${Composer} name="new" isIncognito=${incognito} send=${send} />
      <div class="choices">
        <div>
          <span aria-hidden="true">Agent</span>
          <${Select}
            label="Agent"
            value=${agentId}
            options=${agentOptions(agents.filter((each) => each.configured))}
            onChange=${(chosen) => (setAgent(chosen), setModel(""))}
          />
        </div>
        <div>
          <span aria-hidden="true">Model</span>
          <${Select}
            label="Model"
            value=${model}
            options=${[["", `${usual} (default)`], ...others.map((name) => [name, name])]}
            onChange=${setModel}
          />
        </div>
      </div>
      <div class="incognito-choice ${incognito ? "on" : ""}">
        <${Check}
          role="switch"
          aria-describedby="incognito-help"
          checked=${incognito}
          disabled=${!can("admin")}
          onChange=${setIncognito}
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
