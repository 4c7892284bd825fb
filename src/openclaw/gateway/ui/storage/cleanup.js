// A cleanup: its preview, its result, and its undoing.

import { useState } from "preact/hooks";
import { number } from "../core/format.js";
import { call } from "../core/gateway.js";
import { useSteps } from "../core/hooks.js";
import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { Card } from "../parts/card.js";
import { ask } from "../parts/dialog.js";
import { Button, Check } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Notice, Problem } from "../parts/states.js";
import { losses, moved, Outlook } from "./outlook.js";
import { Policy } from "./policy.js";
import { confirmUndo, described } from "./undo.js";

const CHANGED = "Nothing was done, since the settings or the store have changed. This is a new preview.";
const LOST = "the connection broke during the cleanup: the figures above show how far it got";

/** `isRunning` is true during any job on this store, also one that was started elsewhere. */
export function Cleanup({ agentId, retention, lastCleanup, isRunning, onChange }) {
  const [options, setOptions] = useState({ fixMissing: false, fixDmScope: false });
  const { doing, outlook, warning, report, error, perform, clear } = useSteps();
  const isBusy = Boolean(doing) || isRunning;

  async function plan(warning) {
    const outlook = await call("sessions.cleanup.preview", { agentId, ...options });
    onChange(); // The preview went by the config as it is now, and so must the words above it.
    return { outlook, warning };
  }

  async function cleanUp() {
    const { previewId } = outlook.summary;
    try {
      const done = await call("sessions.cleanup", { agent: agentId, enforce: true, previewId, ...options });
      const kept = `${number(done.afterCount)} kept`;
      return { report: `Moved ${moved(done)} to Removed; ${kept}. ${losses(done.destroyed)}` };
    } catch (error) {
      if (error.detail === "stale-preview") return plan(CHANGED);
      throw error.isLost ? new Error(LOST) : error;
    }
  }

  function apply() {
    const { destroyed } = outlook.summary;
    const run = () => void perform("Cleaning up…", cleanUp);
    if (!Object.values(destroyed).some(Boolean)) return run();
    const text = `${losses(destroyed)} That cannot be undone.`;
    ask({ title: "Clean up, and destroy old data?", text, verb: "Clean up", isDangerous: true, run });
  }

  const option = (name, text) => html`
    <${Check}
      checked=${options[name]}
      disabled=${isBusy}
      onChange=${(isOn) => (setOptions({ ...options, [name]: isOn }), clear())}
    >
      ${text}
    <//>
  `;

  return html`
    <${Card} title="Cleanup" kind="wide">
      <${Policy} ...${retention} />
      <div class="controls">
        <${Button} isBusy=${isBusy} onClick=${() => perform("Planning…", plan)}>Preview cleanup<//>
        ${option("fixMissing", "Also sessions without messages")}
        ${option("fixDmScope", "Also unreachable DMs")}
      </div>
      ${doing && html`<p role="status">${doing}</p>`}
      ${error && html`<${Problem} error=${error} />`}
      ${warning && html`<${Notice} tone="warning" role="alert">${warning}<//>`}
      ${outlook && html`<${Outlook} ...${outlook} apply=${apply} />`}
      ${report && html`<${Notice} tone="good" role="status">${report}<//>`}
      ${
        lastCleanup &&
        html`<div class="controls last">
          <span>
            Your latest cleanup of ${agentId} was <${Age} at=${lastCleanup.at} long />. It has${" "}
            ${described(lastCleanup)} in Removed.
          </span>
          <${Button} isBusy=${isBusy} onClick=${() => (clear(), confirmUndo(lastCleanup))}>
            <${Icon} name="undo" />Undo…
          <//>
        </div>`
      }
    <//>
  `;
}
