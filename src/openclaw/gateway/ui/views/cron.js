import { useState } from "preact/hooks";
import { duration, moment, sentence } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { useAnswer, usePolled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, useTitle } from "../core/router.js";
import { Age } from "../parts/age.js";
import { Button } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loading, Notice, Problem } from "../parts/states.js";
import { attempt, toast } from "../parts/toasts.js";

const PAUSE_MS = 2000;
const RUNS_SHOWN = 10;
const SCHEDULES = {
  at: ({ at }) => `Once, at ${moment(at) || at}`,
  every: ({ everyMs }) => `Every ${duration(everyMs)}`,
  cron: ({ expr, tz }) => html`<code>${expr}</code> ${tz}`,
};

async function load() {
  const [{ jobs }, { enabled, pausedBecause }] = await Promise.all([call("cron.list"), call("cron.status")]);
  const pause = pausedBecause ?? (!enabled && "cron is turned off in the config");
  return { jobs: jobs.sort((a, b) => b.enabled - a.enabled || a.name.localeCompare(b.name)), pause };
}

export function CronView() {
  useTitle("Cron");
  const { data, error, again } = usePolled(load, [], () => PAUSE_MS);
  return html`
    <header class="view-header"><h1>Cron</h1></header>
    <div class="scroller" role="region" aria-label="Cron jobs" tabindex="0">
      ${error && html`<${Problem} error=${error} retry=${again} />`}
      ${data?.pause && html`<${Notice} tone="warning">${sentence(`no job runs by itself, since ${data.pause}`)}<//>`}
      ${!data && !error && html`<${Loading} what="cron jobs" />`}
      ${
        data?.jobs.length === 0 &&
        html`<${Empty} icon="clock" title="No cron jobs">Add one with <code>openclaw cron add</code>.<//>`
      }
      <div class="cards">
        ${data?.jobs.map((job) => html`<${Job} key=${job.id} job=${job} onChange=${again} />`)}
      </div>
    </div>
  `;
}

function Outcome({ status, problem }) {
  const [tone, word] =
    status !== "ok" ? ["danger", "Failed"] : problem ? ["warning", "Not sent"] : ["good", "OK"];
  return html`<span class="badge ${tone}">${word}</span>`;
}

function Job({ job, onChange }) {
  const { id, name, agentId, enabled, schedule, disabledReason, state } = job;
  const [isOpen, setOpen] = useState(false);
  const next = !enabled
    ? `Disabled${disabledReason ? `, since ${disabledReason}` : ""}`
    : state.nextRunAtMs
      ? `Next: ${moment(state.nextRunAtMs)}`
      : "No more runs";
  const button = (verb, run) => html`
    <${Button} aria-label=${`${verb}: ${name}`} onClick=${() => attempt(() => run().finally(onChange))}>
      ${verb}
    <//>
  `;
  async function runNow() {
    const { enqueued } = await call("cron.run", { id });
    toast(enqueued ? "Started." : "It is running already.");
  }
  const toggle = () => call("cron.update", { id, patch: { enabled: !enabled } });
  return html`
    <section class="card wide" aria-label=${name}>
      <div class="record">
        <div>
          <h2><bdi>${name}</bdi></h2>
          <p>${agentId} · ${SCHEDULES[schedule.kind]?.(schedule) ?? "Its schedule cannot run here"} · ${next}</p>
        </div>
        ${state.running && html`<span class="badge">Running</span>`}
        ${state.lastStatus && html`<${Outcome} status=${state.lastStatus} problem=${state.lastError} />`}
        ${can("admin") && [button("Run now", runNow), button(enabled ? "Disable" : "Enable", toggle)]}
      </div>
      <details onToggle=${(event) => setOpen(event.target.open)}>
        <summary>Last runs<${Icon} name="chevronRight" /></summary>
        ${isOpen && html`<${Runs} job=${job} />`}
      </details>
    </section>
  `;
}

function Runs({ job: { id, agentId, state } }) {
  const { data, error } = useAnswer(() => call("cron.runs", { id, limit: RUNS_SHOWN }), [state.lastRunAtMs]);
  if (error) return html`<${Problem} error=${error} />`;
  if (data?.entries.length === 0) return html`<p class="aside">No run has ended here yet.</p>`;
  const run = ({ runAtMs, status, sessionKey, summary, error, deliveryError }) => html`
    <li>
      <div>
        <b><${Age} at=${runAtMs} long /></b>
        <p dir="auto">${error ?? deliveryError ?? summary}</p>
      </div>
      <${Outcome} status=${status} problem=${deliveryError} />
      ${sessionKey && html`<a class="button quiet" href=${chatLink({ key: sessionKey, agentId })}>Open</a>`}
    </li>
  `;
  return html`<ul class="records">${data?.entries.map(run)}</ul>`;
}
