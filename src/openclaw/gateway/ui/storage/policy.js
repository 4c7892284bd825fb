// What the retention settings make a cleanup do, in words.

import { duration, number, size } from "../core/format.js";
import { html } from "../core/html.js";

export function Policy({ mode, pruneAfterMs, maxEntries, rules, cronRunsMs, ...destroying }) {
  const { eraseAfterMs, archiveRetentionMs, maxDiskBytes } = destroying;
  const after = (ms) => (ms === null ? "never" : `after ${duration(ms)}`);
  const lines = [
    `Moves to Removed the sessions that have been idle for ${duration(pruneAfterMs)}, and the oldest
      beyond ${number(maxEntries)}.`,
    ...rules.map((rule) => html`Keys that fit <code>${rule.match}</code> go ${after(rule.pruneAfterMs)}.`),
    cronRunsMs && `Finished cron runs go ${after(cronRunsMs)}.`,
    `Main, pinned, archived, running and just restored sessions stay. So do a chat network's
      groups, channels and threads, and sessions with a locked model${rules.length ? ", unless a rule fits them" : ""}.`,
    eraseAfterMs && `Erases for good what was last written over ${duration(eraseAfterMs)} ago, groups too.`,
    archiveRetentionMs && `Destroys archives and removed sessions ${after(archiveRetentionMs)}.`,
    maxDiskBytes && `Destroys the oldest removed sessions and archives to stay below ${size(maxDiskBytes)}.`,
    mode === "enforce" && "The gateway also does this by itself.",
  ];
  return html`<ul class="policy">
    ${lines.filter(Boolean).map((line) => html`<li>${line}</li>`)}
  </ul>`;
}
