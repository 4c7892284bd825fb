// What a cleanup would do.

import { counted, number, sentence, size, tally } from "../core/format.js";
import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { Button } from "../parts/fields.js";
import { Figures } from "../parts/figures.js";
import { Notice } from "../parts/states.js";
import { reasonName, titleOf } from "../sessions/names.js";

export function losses({ sessions, generations, files }) {
  const lost = tally({ session: sessions, "earlier generation": generations, file: files });
  return `Destroyed for good: ${lost || "nothing"}.`;
}

export const moved = ({ packed, unreferencedArtifacts }) =>
  tally({ session: packed, "unreferenced file": unreferencedArtifacts.removedFiles }) || "nothing";

export function Outlook({ summary, actions, labels, labelsLeftOut, examples, destroyedKeys, apply }) {
  const warnings = summary.warnings.map((text) => html`<${Notice} tone="warning">${sentence(text)}<//>`);
  if (!summary.wouldMutate) {
    return html`<${Notice} tone="good" role="status">There is nothing to clean up.<//>${warnings}`;
  }
  const { removedFiles, freedBytes } = summary.unreferencedArtifacts;
  const expired = summary.expiredArchives.removedFiles + summary.expiredArchives.removedEntries;
  const going = summary.beforeCount - summary.afterCount;
  const byAction = [
    ...Object.entries(actions).map(([action, count]) => [reasonName(action), count]),
    [`Unreferenced files (${size(freedBytes)})`, removedFiles],
    ["Expired archives", expired],
  ].filter(([, count]) => count);
  const byLabel = labels.map(({ label, kept, removed }) => [
    label ?? html`<i>No label</i>`,
    number(kept),
    number(removed),
  ]);
  const newest = examples.map((row) => [
    titleOf(row),
    reasonName(row.action),
    html`<${Age} at=${row.updatedAt} />`,
  ]);
  return html`
    <div class="outlook">
      <${Figures}
        title="By action"
        heads=${["Action", "Count"]}
        rows=${byAction.map(([name, count]) => [name, number(count)])}
      />
      <${Figures}
        title="By label"
        heads=${["Label", "Stay", "Go"]}
        rows=${byLabel}
        note=${labelsLeftOut > 0 && `and ${counted(labelsLeftOut, "more label")}`}
      />
      ${going > 0 && html`<${Figures} title="The newest that would go" heads=${["Session", "Reason", "Age"]} rows=${newest} />`}
      ${destroyedKeys.length > 0 && html`<${Figures} title="The first that would be destroyed" heads=${["Key"]} rows=${destroyedKeys.map((key) => [key])} />`}
    </div>
    ${warnings}
    <div class="controls">
      <${Button} kind="primary" onClick=${apply}>Apply cleanup<//>
      <span role="status">It would move ${moved(summary)} to Removed. ${losses(summary.destroyed)}</span>
    </div>
  `;
}
