// What a cleanup would do.

import { counted, number, sentence, size } from "../core/format.js";
import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { Icon } from "../parts/icon.js";
import { reasonName, titleOf } from "../sessions/names.js";

export function losses({ sessions, generations, files }) {
  const parts = [
    counted(sessions, "session"),
    generations > 0 && counted(generations, "earlier generation"),
    files > 0 && counted(files, "file"),
  ];
  return `Destroyed for good: ${parts.filter(Boolean).join(", ")}.`;
}

export function Outlook({ summary, actions, labels, labelsLeftOut, examples, destroyedKeys, apply }) {
  const warnings = summary.warnings.map(
    (text) =>
      html`<div class="notice warning"><${Icon} name="info" /><span>${sentence(text)}</span></div>`,
  );
  if (!summary.wouldMutate) {
    return html`
      <div class="notice good" role="status">
        <${Icon} name="check" /><span>There is nothing to clean up.</span>
      </div>
      ${warnings}
    `;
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
      <${Table}
        title="By action"
        heads=${["Action", "Count"]}
        rows=${byAction.map(([name, count]) => [name, number(count)])}
      />
      <${Table}
        title="By label"
        heads=${["Label", "Kept", "Removed"]}
        rows=${byLabel}
        note=${labelsLeftOut > 0 && `and ${counted(labelsLeftOut, "more label")}`}
      />
      ${going > 0 && html`<${Table} title="The newest that would go" heads=${["Session", "Reason", "Age"]} rows=${newest} />`}
      ${destroyedKeys.length > 0 && html`<${Table} title="The first that would be destroyed" heads=${["Key"]} rows=${destroyedKeys.map((key) => [key])} />`}
    </div>
    ${warnings}
    <div class="controls">
      <button type="button" class="button primary" onClick=${apply}>Apply cleanup</button>
      <span role="status">
        ${number(summary.packed)} of ${counted(summary.beforeCount, "session")} would move to Removed.
        ${" "}${losses(summary.destroyed)}
      </span>
    </div>
  `;
}

function Table({ title, heads, rows, note }) {
  return html`
    <div>
      <h3>${title}</h3>
      <div class="figures" role="group" aria-label=${title} tabindex="0">
        <table>
          <thead>
            <tr>
              ${heads.map((head) => html`<th>${head}</th>`)}
            </tr>
          </thead>
          <tbody>
            ${rows.map(
              (cells) =>
                html`<tr>
                  ${cells.map((cell) => html`<td><bdi>${cell}</bdi></td>`)}
                </tr>`,
            )}
          </tbody>
        </table>
        ${note && html`<p>${note}</p>`}
      </div>
    </div>
  `;
}
