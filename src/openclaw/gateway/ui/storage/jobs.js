// What a long job is doing to a store, or has left undone.

import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { Notice } from "../parts/states.js";

const DOING = { cleanup: "Cleaning up", restore: "Restoring", purge: "Erasing" };

export function Progress({ job, done, total }) {
  const percent = total ? Math.floor((100 * done) / total) : undefined;
  const isKnown = percent < 100; // Space is freed after the last step that is counted.
  return html`
    <div class="progress wide">
      <span>${DOING[job]}… ${isKnown && `${percent}%.`} The figures below are not final.</span>
      <span
        class="meter ${isKnown ? "" : "unknown"}"
        role="progressbar"
        aria-label=${DOING[job]}
        aria-valuenow=${isKnown ? percent : undefined}
      >
        <span style=${isKnown ? { width: `${percent}%` } : {}} />
      </span>
    </div>
  `;
}

export function Unfinished({ job, beganAt, isShared }) {
  return html`<${Notice} tone="warning wide" role="status">
    The ${job} that began <${Age} at=${beganAt} long /> stopped part-way${isShared && ", unless another gateway is still at it"}.
    Nothing is lost: each session is either active or in Removed. Run it again to finish it.
  <//>`;
}
