import { useSettled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { useTitle } from "../core/router.js";
import { State, useValue } from "../core/state.js";
import { agentOptions, SearchField, Segments, Select } from "../parts/fields.js";
import { RemovedTable } from "./removed.js";
import { SessionTable } from "./table.js";

const CONFIGURED = "";
const EVERY = "*";
const SHELVES = [
  ["active", "Active"],
  ["archived", "Archived"],
  ["removed", "Removed"],
];

// In memory and not in the address, since the text may name an incognito thread.
const filter = new State({ text: "", agent: CONFIGURED, shelf: "active" });

export function SessionsView() {
  useTitle("Sessions");
  const { text, agent, shelf } = useValue(filter);
  const sought = useSettled(text.trim());
  const agents =
    agent === CONFIGURED || agent === EVERY ? { configuredAgentsOnly: !agent } : { agentId: agent };
  const Table = shelf === "removed" ? RemovedTable : SessionTable;
  return html`
    <header class="view-header">
      <h1>Sessions</h1>
      <${Segments}
        label="Show"
        value=${shelf}
        options=${SHELVES}
        onChange=${(shelf) => filter.update({ shelf })}
      />
    </header>
    <div class="toolbar">
      <${SearchField}
        label="Filter sessions"
        placeholder="Filter by text, or by glob: *:cron:*"
        value=${text}
        onChange=${(text) => filter.update({ text })}
      />
      <${Select}
        label="Agent"
        value=${agent}
        options=${[[CONFIGURED, "Configured agents"], [EVERY, "All agents on disk"], ...agentOptions()]}
        onChange=${(agent) => filter.update({ agent })}
      />
    </div>
    <div class="scroller">
      <${Table}
        key=${JSON.stringify([shelf, agent, sought])}
        agents=${agents}
        archived=${shelf === "archived"}
        text=${sought}
        isGlob=${/[*?]/.test(sought)}
      />
    </div>
  `;
}
