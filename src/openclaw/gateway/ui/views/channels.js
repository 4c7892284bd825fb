import { number, sentence } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { usePolled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { useTitle } from "../core/router.js";
import { Age } from "../parts/age.js";
import { Card } from "../parts/card.js";
import { ask } from "../parts/dialog.js";
import { Button } from "../parts/fields.js";
import { Loading, Notice, Problem } from "../parts/states.js";
import { attempt, toast } from "../parts/toasts.js";

const PAUSE_MS = 2000;
const TONES = { connected: "good", failed: "danger", disconnected: "warning" };

async function load() {
  const [{ channelAccounts, outbox }, pairing] = await Promise.all([
    call("channels.status"),
    can("admin") ? call("pairing.list") : {},
  ]);
  const bridges = Object.entries(channelAccounts).flatMap(([channel, accounts]) =>
    accounts.map((account) => ({ channel, ...account })),
  );
  return { bridges, outbox, requests: pairing.requests };
}

export function ChannelsView() {
  useTitle("Channels");
  const { data, error, again } = usePolled(load, [], () => PAUSE_MS);
  return html`
    <header class="view-header"><h1>Channels</h1></header>
    <div class="scroller" role="region" aria-label="Channels" tabindex="0">
      ${
        error
          ? html`<${Problem} error=${error} retry=${again} />`
          : data
            ? html`<${Overview} ...${data} onChange=${again} />`
            : html`<${Loading} what="channels" />`
      }
    </div>
  `;
}

function Overview({ bridges, outbox, requests, onChange }) {
  return html`
    <div class="cards">
      <${Card} title="Bridges" kind="wide">
        ${!bridges.length && html`<p>The config names no Telegram, Discord or Slack bot.</p>`}
        <ul class="records">${bridges.map((each) => html`<${Bridge} ...${each} />`)}</ul>
        ${outbox.map(
          ({ channel, accountId, replies, oldestAt }) => html`<${Notice} tone="warning">
            Replies for ${channel} · ${accountId} that are not sent yet: ${number(replies)}, the
            oldest from <${Age} at=${oldestAt} long />.
          <//>`,
        )}
      <//>
      <${Card} title="Waiting to pair" kind="wide">
        ${!requests && html`<p>To see and approve requests takes operator.admin.</p>`}
        ${requests?.length === 0 && html`<p>Nobody waits. A stranger who writes to a bot is given a code.</p>`}
        <ul class="records">
          ${requests?.map((each) => html`<${Request} key=${each.code} ...${each} onChange=${onChange} />`)}
        </ul>
      <//>
    </div>
  `;
}

function Bridge({ channel, accountId, state, name, lastError, since }) {
  return html`
    <li>
      <div>
        <b>${channel} · ${accountId}${name && html` · <bdi>${name}</bdi>`}</b>
        <p>${lastError ? sentence(lastError) : since && html`Since <${Age} at=${since} long />`}</p>
      </div>
      <span class="badge ${TONES[state] ?? ""}">${state}</span>
    </li>
  `;
}

function Request({ channel, id, code, createdAt, meta, onChange }) {
  const who = `${channel}:${id}`;
  const settle = (method) => call(method, { channel, code }).finally(onChange);
  const approve = () =>
    ask({
      title: "Let this person in?",
      text: html`<b><bdi>${who}</bdi></b> can then send DMs to the assistant. Check first that the
        person you expect has the code <code>${code}</code>.`,
      verb: "Approve",
      run: () => settle("pairing.approve").then(() => toast(`Approved ${who}.`)),
    });
  const dismiss = () => attempt(() => settle("pairing.dismiss"));
  return html`
    <li data-row>
      <div>
        <b><bdi>${who}</bdi></b>
        <p><code>${code}</code> · account ${meta.accountId} · <${Age} at=${Date.parse(createdAt)} long /></p>
      </div>
      <${Button} aria-label=${`Approve ${who}`} onClick=${approve}>Approve…<//>
      <${Button} kind="quiet" aria-label=${`Dismiss ${who}`} onClick=${dismiss}>Dismiss<//>
    </li>
  `;
}
