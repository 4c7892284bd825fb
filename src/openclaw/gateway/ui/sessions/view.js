import { counted, DAY_MS } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { useAnswer, useFeed, useMaintenance, useSettled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { useTitle } from "../core/router.js";
import { keptState, State, useValue } from "../core/state.js";
import { Age } from "../parts/age.js";
import { agentOptions, Button, SearchField, Segments, Select } from "../parts/fields.js";
import { IconButton } from "../parts/icon.js";
import { Scroller } from "../parts/scroller.js";
import { Loading, Notice, Problem } from "../parts/states.js";
import { confirmUndo } from "../storage/undo.js";
import { paramsFor, tabsWithMatches } from "./filter.js";
import { ListFeed } from "./list-feed.js";
import { TITLED } from "./names.js";
import { RemovedFeed, RemovedTable } from "./removed.js";
import { SessionTable } from "./table.js";

const CONFIGURED = "";
const EVERY = "*";
const TABS = { active: "Active", archived: "Archived", removed: "Removed" };
const PAGE = { ...TITLED, limit: 50, includeLastMessage: true };
const RECENT_MS = 7 * DAY_MS;

// In memory and not in the address, since the text may name an incognito thread.
const filter = new State({ text: "", agent: CONFIGURED, tab: "active" });
const dismissed = keptState("openclaw.cleanups", []);
// These outlast the view, so that Back finds the rows that were there.
let params = { configuredAgentsOnly: true, search: "" };
let shown = {};

export function SessionsView() {
  useTitle("Sessions");
  const { text, agent, tab } = useValue(filter);
  const sought = useSettled(text.trim());
  const agents =
    agent === CONFIGURED || agent === EVERY ? { configuredAgentsOnly: !agent } : { agentId: agent };
  const { data, error, again } = useAnswer(() => paramsFor(sought, agents), [sought, agent]);
  params = data ?? params;
  const list = JSON.stringify([tab, params]);
  return html`
    <header class="view-header">
      <h1>Sessions</h1>
      <${Segments}
        label="Show"
        value=${tab}
        options=${Object.entries(TABS)}
        onChange=${(tab) => filter.update({ tab })}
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
    ${error && html`<${Problem} error=${error} retry=${again} />`}
    ${sought ? html`<${MatchesElsewhere} key=${list} tab=${tab} />` : html`<${Cleanups} key=${agent} agents=${agents} />`}
    <${Scroller} view="sessions" list=${list}><${List} key=${list} list=${list} tab=${tab} /><//>
  `;
}

function List({ list, tab }) {
  if (shown.list !== list) {
    const listed = { ...PAGE, ...params, archived: tab === "archived" };
    shown = { list, feed: tab === "removed" ? new RemovedFeed(params) : new ListFeed(listed) };
  }
  const [state, feed] = useFeed(() => shown.feed, []);
  const Table = tab === "removed" ? RemovedTable : SessionTable;
  const isFiltered = Boolean(params.search || params.match);
  return html`
    ${state.error && html`<${Problem} error=${state.error} retry=${() => feed.reload()} />`}
    ${
      state.rows
        ? html`<${Table} ...${state} feed=${feed} isFiltered=${isFiltered} archived=${tab === "archived"} />`
        : !state.error && html`<${Loading} what="sessions" lines=${10} />`
    }
  `;
}

const showTab = (tab) =>
  html`<${Button} onClick=${() => filter.update({ tab })}>Show ${TABS[tab]}<//>`;

function MatchesElsewhere({ tab }) {
  const others = Object.keys(TABS).filter((each) => each !== tab);
  const isFiltered = params.search || params.match;
  const { data } = useAnswer(async () => isFiltered && tabsWithMatches(params, others), []);
  if (!data?.length) return null;
  return html`<${Notice} role="status" action=${data.map(showTab)}>
    There are matches under ${data.map((each) => TABS[each]).join(" and ")}.
  <//>`;
}

/** The gateway cleans up by itself, and rows must not leave the list without a word. */
function Cleanups({ agents }) {
  const { data, again } = useAnswer(() => call("sessions.cleanup.background", agents), []);
  useMaintenance(again);
  const seen = useValue(dismissed);
  const isNews = ({ cleanupId, at }) => !seen.includes(cleanupId) && Date.now() - at < RECENT_MS;
  return data?.cleanups.filter(isNews).map((cleanup) => {
    const { cleanupId, agentId, sessions, at } = cleanup;
    const dismiss = () => dismissed.set([...seen, cleanupId]);
    const action = html`
      ${can("admin") && html`<${Button} onClick=${() => confirmUndo(cleanup)}>Undo…<//>`}
      <${IconButton} name="x" label="Dismiss" onClick=${dismiss} />
    `;
    return html`<${Notice} role="status" action=${action}>
      The gateway's own cleanup moved ${counted(sessions, "session")} of ${agentId} to Removed${" "}
      <${Age} at=${at} long />. Each comes back when someone writes in it.
    <//>`;
  });
}
