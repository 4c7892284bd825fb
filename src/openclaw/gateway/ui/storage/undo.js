import { moment, tally } from "../core/format.js";
import { call } from "../core/gateway.js";
import { ask } from "../parts/dialog.js";
import { attempt, toast } from "../parts/toasts.js";

const ADVICE =
  "They are left alone for a while: to keep them, pin or archive them, or change the retention.";

export const described = ({ sessions, files }) => tally({ session: sessions, file: files });

async function undo({ agentId, cleanupId }) {
  const { sessions, earlierGenerations, files } = await call("sessions.restore", { agentId, cleanupId });
  const back = tally({ session: sessions, "earlier generation": earlierGenerations, file: files });
  toast(back ? `Restored ${back}. ${ADVICE}` : "Nothing could be restored.");
}

/** It undoes this very cleanup, even if there has been a later one since. */
export function confirmUndo(cleanup) {
  ask({
    title: "Undo this cleanup?",
    text: `The cleanup of agent ${cleanup.agentId} at ${moment(cleanup.at)} is undone, which brings
      back ${described(cleanup)}.`,
    verb: "Undo cleanup",
    run: () => void attempt(() => undo(cleanup), "Restoring…"),
  });
}
