import { useRef } from "preact/hooks";
import { counted, number, size } from "../core/format.js";
import { call, can, connection } from "../core/gateway.js";
import { useMaintenance, usePolled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, useParam, useTitle } from "../core/router.js";
import { Card } from "../parts/card.js";
import { Bars, Columns, Stack } from "../parts/charts.js";
import { agentOptions, Select } from "../parts/fields.js";
import { Empty, Loading, Problem } from "../parts/states.js";
import { lookUp } from "../sessions/list-feed.js";
import { kindName, titleOf } from "../sessions/names.js";
import { Cleanup } from "./cleanup.js";
import { Progress, Unfinished } from "./jobs.js";
import { Person } from "./person.js";

const LARGEST_SHOWN = 5;
const PAUSE_MS = { running: 150, idle: 1000 };
const PARTS = {
  Transcripts: ["transcripts"],
  "Earlier generations": ["earlierGenerations"],
  Attachments: ["media"],
  "Session records": ["entries", "bulkyFields"],
  Trajectories: ["trajectories"],
  Indexes: ["indexes"],
  "Removed sessions": ["packs"],
  "Imported and other files": ["importArchive", "oldArchives", "otherFiles"],
  "Free pages and log": ["freePages", "wal"],
};
const AGES = { 1: "< 1d", 7: "1–7d", 30: "7–30d", 90: "30–90d", 365: "90d–1y" };

async function measure(agentId) {
  const began = performance.now();
  const storage = await call("sessions.storage", { agentId });
  const largest = storage.usage?.largestSessions.slice(0, LARGEST_SHOWN) ?? [];
  const rowOf = await lookUp(
    agentId,
    largest.map(({ key }) => key),
  );
  const rows = largest.map(({ key, bytes }) => ({ ...rowOf(key), bytes }));
  return { ...storage, largest: rows, tookMs: performance.now() - began };
}

/** Space is freed for a while after a job, so this measures again, ever more seldom. */
function useMeasures(agentId) {
  const pauseMs = (data) => (data?.running ? PAUSE_MS.running : PAUSE_MS.idle);
  const progress = usePolled(() => call("sessions.cleanup.progress"), [], pauseMs).data;
  const job = progress?.agentIds?.includes(agentId) ? progress : null;
  const changedAt = useRef(performance.now());
  if (job) changedAt.current = performance.now();
  const answer = usePolled(
    () => measure(agentId),
    [Boolean(job)],
    (data) => Math.max(PAUSE_MS.idle, 10 * (data?.tookMs ?? 0), performance.now() - changedAt.current),
  );
  useMaintenance(() => ((changedAt.current = performance.now()), answer.again()));
  return { ...answer, job };
}

export function StorageView() {
  useTitle("Storage");
  const [agentId, setAgent] = useParam("agent", connection.value.defaultAgent);
  return html`
    <header class="view-header">
      <h1>Storage</h1>
      <${Select} label="Agent" value=${agentId} options=${agentOptions()} onChange=${setAgent} />
    </header>
    <div class="scroller" role="region" aria-label="Storage" tabindex="0">
      <${Store} key=${agentId} agentId=${agentId} />
    </div>
  `;
}

function Store({ agentId }) {
  const { data, error, again, job } = useMeasures(agentId);
  if (error && !data) return html`<${Problem} error=${error} retry=${again} />`;
  if (!data) return html`<${Loading} what="storage" />`;
  const { usage, byAge, largest, retention, lastCleanup, unfinished, isShared } = data;
  if (!usage)
    return html`<${Empty} icon="database" title="Nothing is stored yet">
      This agent has had no session.
    <//>`;
  const bytes = Object.entries(PARTS).map(([name, fields]) => ({
    name,
    value: fields.reduce((sum, field) => sum + usage.bytes[field], 0),
  }));
  const ages = byAge.map(({ upToDays, sessions }) => ({
    name: AGES[upToDays] ?? "> 1y",
    value: sessions,
  }));
  const kinds = usage.byKind.map((each) => ({
    name: `${kindName(each.kind)} (${number(each.sessions)})`,
    value: each.bytes,
  }));
  const packed = usage.packedSessions > 0 && `and ${number(usage.packedSessions)} removed`;
  const sessions = largest.map((row) => ({
    name: titleOf(row),
    value: row.bytes,
    link: chatLink(row),
  }));
  return html`
    <div class="cards">
      ${error && html`<div class="wide"><${Problem} error=${error} retry=${again} /></div>`}
      ${job ? html`<${Progress} ...${job} />` : unfinished && html`<${Unfinished} ...${unfinished} isShared=${isShared} />`}
      <${Card} title="Where the bytes are" figure=${size(usage.totalBytes)}>
        <${Stack} label="Bytes by part" parts=${bytes} format=${size} />
      <//>
      <${Card} title="Sessions by age" figure=${counted(usage.sessions, "session")} note=${packed}>
        <${Columns} label="Sessions by age" parts=${ages} format=${number} />
      <//>
      ${
        can("admin") &&
        connection.value.agents.some(({ id, configured }) => configured && id === agentId) &&
        html`<${Cleanup}
          agentId=${agentId}
          retention=${retention}
          lastCleanup=${lastCleanup}
          isRunning=${Boolean(job)}
          onChange=${again}
        />`
      }
      ${
        usage.sessions > 0 &&
        html`
          <${Card} title="Transcripts by kind">
            <${Bars} label="Bytes by kind" parts=${kinds} format=${size} />
          <//>
          <${Card} title="Largest sessions">
            <${Bars} label="Largest sessions" parts=${sessions} format=${size} />
          <//>
        `
      }
      ${can("admin") && html`<${Person} />`}
    </div>
  `;
}
