// A cleanup: its preview, its progress, and its undoing.

import { useEffect, useState } from "preact/hooks";
import { counted, number, span } from "../core/format.js";
import { call } from "../core/gateway.js";
import { html } from "../core/html.js";
import { Age } from "../parts/age.js";
import { ask } from "../parts/dialog.js";
import { Check } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { Problem } from "../parts/states.js";
import { losses, Outlook } from "./outlook.js";

const PROGRESS_PAUSE_MS = 150;

export function Cleanup({ agentId, retention, lastCleanupAt, onChange }) {
  const [options, setOptions] = useState({ fixMissing: false, fixDmScope: false });
  const [{ doing, outlook, report, error }, setStep] = useState({});

  async function perform(doing, work) {
    setStep({ doing });
    try {
      setStep(await work());
    } catch (error) {
      setStep({ error });
    }
  }

  const preview = () =>
    perform("Planning", async () => ({
      outlook: await call("sessions.cleanup.preview", { agentId, ...options }),
    }));

  const apply = () =>
    perform("Cleaning up", async () => {
      const { packed, destroyed, afterCount } = await call("sessions.cleanup", {
        agent: agentId,
        enforce: true,
        previewId: outlook.summary.previewId,
        ...options,
      });
      onChange();
      return {
        report: `Removed ${counted(packed, "session")}, and kept ${number(afterCount)}. ${losses(destroyed)}`,
      };
    });

  const undo = () =>
    perform("Restoring", async () => {
      const { sessions } = await call("sessions.restore", { agentId, last: true });
      onChange();
      const advice =
        "They are left alone for a while: to keep them, pin or archive them, or change the retention.";
      return { report: `Restored ${counted(sessions, "session")}. ${advice}` };
    });

  const confirmDestroying = () =>
    ask({
      title: "Clean up, and destroy old data?",
      text: `${losses(outlook.summary.destroyed)} That cannot be undone.`,
      verb: "Clean up",
      isDangerous: true,
      run: () => void apply(),
    });

  const option = (name, text) => html`
    <${Check}
      checked=${options[name]}
      disabled=${Boolean(doing)}
      onChange=${(isOn) => (setOptions({ ...options, [name]: isOn }), setStep({}))}
    >
      ${text}
    <//>
  `;

  return html`
    <section class="card wide cleanup">
      <h2>Cleanup</h2>
      <p>
        Removes sessions that have been idle for ${span(retention.pruneAfterMs) || "moments"}, and
        the oldest beyond ${number(retention.maxEntries)}. Main, pinned and archived sessions stay.
        ${retention.mode === "enforce" && " The gateway also does this by itself."}
      </p>
      <div class="controls">
        <button type="button" class="button" disabled=${Boolean(doing)} onClick=${preview}>
          Preview cleanup
        </button>
        ${option("fixMissing", "Also sessions without messages")}
        ${option("fixDmScope", "Also unreachable DMs")}
      </div>
      ${doing && html`<${Progress} key=${doing} doing=${doing} isCounted=${doing === "Cleaning up"} />`}
      ${error && html`<${Problem} error=${error} />`}
      ${outlook && html`<${Outlook} ...${outlook} apply=${Object.values(outlook.summary.destroyed).some(Boolean) ? confirmDestroying : apply} />`}
      ${report && html`<div class="notice good" role="status"><${Icon} name="check" /><span>${report}</span></div>`}
      ${
        lastCleanupAt &&
        html`<div class="controls last">
          <span>The latest cleanup was <${Age} at=${lastCleanupAt} long />.</span>
          <button type="button" class="button" disabled=${Boolean(doing)} onClick=${undo}>
            <${Icon} name="undo" />Undo cleanup
          </button>
        </div>`
      }
    </section>
  `;
}

function Progress({ doing, isCounted }) {
  const [percent, setPercent] = useState(undefined);
  useEffect(() => {
    if (!isCounted) return;
    // The cleanup's own request reports a failure.
    const look = () =>
      call("sessions.cleanup.progress").then(
        ({ done, total }) => total && setPercent(Math.floor((100 * done) / total)),
        () => {},
      );
    const timer = setInterval(look, PROGRESS_PAUSE_MS);
    return () => clearInterval(timer);
  }, []);
  const isKnown = percent !== undefined;
  return html`
    <div class="progress">
      <span>${doing}… ${isKnown && `${percent}%`}</span>
      <span
        class="meter ${isKnown ? "" : "unknown"}"
        role="progressbar"
        aria-label=${doing}
        aria-valuenow=${percent}
      >
        <span style=${isKnown ? { width: `${percent}%` } : {}} />
      </span>
    </div>
  `;
}
