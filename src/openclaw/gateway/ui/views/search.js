import { useLayoutEffect, useRef } from "preact/hooks";
import { counted, DAY_MS, moment } from "../core/format.js";
import { call, connection } from "../core/gateway.js";
import { usePolled, useSettled } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink, useTitle } from "../core/router.js";
import { State, useValue } from "../core/state.js";
import { agentOptions, SearchField, Select } from "../parts/fields.js";
import { useRowKeys } from "../parts/focus.js";
import { Scroller } from "../parts/scroller.js";
import { Empty, Loading, Problem } from "../parts/states.js";
import { lookUp } from "../sessions/list-feed.js";
import { titleOf } from "../sessions/names.js";

const HITS_MAX = 25;
const INDEXING_PAUSE_MS = 2000;
const PERIODS = [
  ["", "Any time"],
  ["1", "Past day"],
  ["7", "Past week"],
  ["30", "Past month"],
  ["365", "Past year"],
];

const asked = new State({ text: "", agent: "", days: "" });
let shown = null; // The last answer, so that Back returns to its place before the next one has come.

/** The gateway searches one agent at a time. One that fails leaves the others' hits standing. */
async function search(query, agent, days, any = false) {
  if (!query) return null;
  const since = days ? Date.now() - days * DAY_MS : 0;
  const agents = agent
    ? [agent]
    : connection.value.agents.filter((each) => each.configured).map(({ id }) => id);
  const outcomes = await Promise.allSettled(
    agents.map((agentId) => searchAgent({ query, agentId, since, any })),
  );
  const parts = outcomes.flatMap(({ value }) => value ?? []);
  const failure = outcomes.find(({ reason }) => reason)?.reason;
  if (!parts.length) throw failure;
  const hits = parts
    .flatMap((part) => part.hits)
    .sort((a, b) => a.stemmed - b.stemmed || b.score - a.score || b.timestamp - a.timestamp);
  if (!hits.length && !any && /\s/.test(query)) return search(query, agent, days, true);
  return {
    any,
    hits: hits.slice(0, HITS_MAX),
    truncated: hits.length > HITS_MAX || parts.some((part) => part.truncated),
    indexing: parts.some((part) => part.indexing),
    failure,
  };
}

async function searchAgent({ agentId, ...params }) {
  const found = await call("sessions.search", { ...params, agentId, limit: HITS_MAX });
  const rowOf = await lookUp(
    agentId,
    found.results.map((hit) => hit.sessionKey),
  );
  return { ...found, hits: found.results.map((hit) => ({ ...hit, row: rowOf(hit.sessionKey) })) };
}

export function SearchView() {
  useTitle("Search");
  const { text, agent, days } = useValue(asked);
  const query = useSettled(text.trim());
  const list = JSON.stringify([query, agent, days]);
  const pauseMs = (data) => data?.indexing && INDEXING_PAUSE_MS;
  const answer = usePolled(() => search(query, agent, days), [list], pauseMs);
  if (!answer.isLoading) shown = answer.data;
  const toolbar = useRef(null);
  useLayoutEffect(() => {
    if (!document.activeElement.matches(".hit")) toolbar.current.querySelector("input").focus();
  }, []);
  return html`
    <header class="view-header"><h1>Search</h1></header>
    <div class="toolbar" role="search" ref=${toolbar}>
      <${SearchField}
        label="Search messages"
        placeholder="Search all messages"
        value=${text}
        onChange=${(text) => asked.update({ text })}
      />
      <${Select}
        label="Agent"
        value=${agent}
        options=${[["", "Configured agents"], ...agentOptions()]}
        onChange=${(agent) => asked.update({ agent })}
      />
      <${Select}
        label="Time"
        value=${days}
        options=${PERIODS}
        onChange=${(days) => asked.update({ days })}
      />
    </div>
    <${Scroller} view="search" list=${list}>
      <${Results} query=${query} ...${answer} data=${shown} />
    <//>
  `;
}

function Results({ query, data, error, isLoading, again }) {
  const rowKeys = useRowKeys();
  if (!query) {
    return html`<${Empty} icon="search" title="Find what was said">
      In any language, earlier generations and packs included. Put exact words in "quotes".
      Incognito threads are never searched.
    <//>`;
  }
  if (error) return html`<${Problem} error=${error} retry=${again} />`;
  if (!data) return html`<${Loading} what="results" />`;
  const { any, hits, truncated, indexing, failure } = data;
  const count = truncated
    ? `The best ${hits.length} results.${any ? "" : " More words narrow them down."}`
    : counted(hits.length, "result");
  return html`
    ${failure && html`<${Problem} error=${failure} retry=${again} />`}
    <div class="results" aria-busy=${Boolean(isLoading)} ...${rowKeys}>
      <p role="status">
        ${any && hits.length > 0 && "No message has every word. These have some of them."}
        ${hits.length > 0 && count} ${indexing && "Some messages are still being indexed."}
      </p>
      ${!hits.length && html`<${Empty} icon="search" title="Nothing found">No message has any of these words.<//>`}
      ${hits.map((hit) => html`<${Hit} ...${hit} />`)}
    </div>
  `;
}

function Hit({ row, role, timestamp, sessionId, generation, position, packed, snippet, highlights }) {
  const words = new Set(highlights.map((span) => [...snippet].slice(...span).join("")));
  return html`
    <a class="hit" data-row href=${chatLink(row, { sessionId, generation, at: position, words })}>
      <span class="about">
        <b><bdi>${titleOf(row)}</bdi></b>
        <span>${row.agentId} · ${role}</span>
        ${generation > 0 && html`<span class="badge">Earlier generation</span>`}
        ${packed && html`<span class="badge">In a pack</span>`}
        <span class="when">${timestamp > 0 && moment(timestamp)}</span>
      </span>
      <span class="snippet" dir="auto">${highlighted(snippet, highlights)}</span>
    </a>
  `;
}

/** The spans count code points, whereas a string's indexes count UTF-16 units. */
function highlighted(snippet, spans) {
  const points = [...snippet];
  const part = (start, stop) => points.slice(start, stop).join("");
  const marked = spans.map(([start, stop], index) => [
    part(spans[index - 1]?.[1] ?? 0, start),
    html`<mark>${part(start, stop)}</mark>`,
  ]);
  return [marked, part(spans.at(-1)?.[1] ?? 0)];
}
