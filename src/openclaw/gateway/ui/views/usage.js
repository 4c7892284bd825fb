import { counted, dollars, number, roughly } from "../core/format.js";
import { call, connection } from "../core/gateway.js";
import { usePolled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { useParam, useTitle } from "../core/router.js";
import { Card } from "../parts/card.js";
import { Columns } from "../parts/charts.js";
import { agentOptions, Segments, Select } from "../parts/fields.js";
import { Figures } from "../parts/figures.js";
import { Empty, Loading, Notice, Problem } from "../parts/states.js";

const PERIODS = ["7", "30", "90"];
const PAUSE_MS = { usual: 60_000, failed: 3000 };
const ROWS_MAX = 100;

const tokensOf = (row) =>
  row.inputTokens + row.outputTokens + row.cacheReadTokens + row.cacheWriteTokens;
const costOf = (row) => row.cost;
const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);

async function load(agentId, days) {
  const ask = (by) => call("usage.tokens", { by, days, agentId: agentId || undefined });
  const [day, model, person] = await Promise.all(["day", "model", "person"].map(ask));
  return { dates: day.dates, days: day.rows, model, person };
}

export function UsageView() {
  useTitle("Usage");
  const [agent, setAgent] = useParam("agent", "");
  const [chosen, setDays] = useParam("days", "");
  const days = PERIODS.includes(chosen) ? chosen : "30";
  const configured = connection.value.agents.filter((each) => each.configured);
  return html`
    <header class="view-header"><h1>Usage</h1></header>
    <div class="toolbar">
      <${Segments}
        label="Period"
        value=${days}
        options=${PERIODS.map((each) => [each, `${each} days`])}
        onChange=${setDays}
      />
      <${Select}
        label="Agent"
        value=${agent}
        options=${[["", "Configured agents"], ...agentOptions(configured)]}
        onChange=${setAgent}
      />
    </div>
    <div class="scroller" role="region" aria-label="Usage" tabindex="0">
      <${Report} key=${`${agent} ${days}`} agent=${agent} period=${Number(days)} />
    </div>
  `;
}

function Report({ agent, period }) {
  const pauseMs = (data) => (data ? PAUSE_MS.usual : PAUSE_MS.failed);
  const { data, error, again } = usePolled(() => load(agent, period), [], pauseMs);
  if (error) return html`<${Problem} error=${error} retry=${again} />`;
  if (!data) return html`<${Loading} what="usage" />`;
  const { dates, days, model, person } = data;
  if (!days.length) {
    return html`<${Empty} icon="chartColumn" title="No model calls">
      No call in this period has recorded its tokens.
    <//>`;
  }
  const byDay = (of) =>
    dates.map((date) => ({ name: date.slice(5), value: sum(days.filter(({ name }) => name === date), of) }));
  const [calls, unpriced] = [sum(days, (row) => row.calls), sum(days, (row) => row.unpricedCalls)];
  return html`
    <div class="cards">
      <${Card} title="Tokens" figure=${roughly(sum(days, tokensOf))} note=${`in ${counted(calls, "call")}`}>
        <${Columns} label="Tokens by day" parts=${byDay(tokensOf)} format=${roughly} />
      <//>
      <${Card} title="Cost" figure=${unpriced < calls ? dollars(sum(days, costOf)) : "Unknown"}>
        <${Columns} label="Cost by day" parts=${byDay(costOf)} format=${dollars} />
      <//>
      ${
        unpriced > 0 &&
        html`<${Notice} tone="warning wide">
          The cost leaves out ${counted(unpriced, "call")} without a price. Set <code>cost</code> on
          their models in <code>models.providers</code>.
        <//>`
      }
      <section class="card"><${Spenders} title="By model" head="Model" ...${model} /></section>
      <section class="card"><${Spenders} title="By person" head="Person" ...${person} /></section>
    </div>
  `;
}

function Spenders({ title, head, rows, rowsLeftOut }) {
  const more = rowsLeftOut + rows.slice(ROWS_MAX).length;
  const cells = (row) => [
    row.name,
    number(tokensOf(row) - row.outputTokens),
    number(row.outputTokens),
    row.unpricedCalls < row.calls ? dollars(row.cost) : "–",
  ];
  return html`<${Figures}
    title=${title}
    heads=${[head, "Input", "Output", "Cost"]}
    rows=${rows.slice(0, ROWS_MAX).map(cells)}
    note=${more > 0 && `and ${number(more)} more`}
  />`;
}
