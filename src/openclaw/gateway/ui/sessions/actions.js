// What can be done to a session, from its row or from its conversation.

import { sentence } from "../core/format.js";
import { call, can } from "../core/gateway.js";
import { html } from "../core/html.js";
import { go, route } from "../core/router.js";
import { ask } from "../parts/dialog.js";
import { attempt, toast } from "../parts/toasts.js";
import { download } from "./export.js";
import { target, titleOf } from "./names.js";

/** The actions that the credential and the session allow. */
export function actionsFor(row) {
  const isStored = !row.incognito;
  const item = (isOffered, icon, name, run, isDangerous) =>
    isOffered && { icon, name, run, isDangerous };
  const exporting = (format) => () => attempt(() => download(row, format), "Exporting…");
  const marking = (fields) => () => attempt(() => patch(row, fields));
  return [
    item(can("write"), "tag", "Label…", () => label(row)),
    item(can("write") && !row.archived && !row.pinned, "pin", "Pin", marking({ pinned: true })),
    item(can("write") && row.pinned, "pinOff", "Unpin", marking({ pinned: false })),
    item(can("write") && isStored && !row.archived && !row.isMain, "archive", "Archive", () =>
      archive(row),
    ),
    item(can("write") && row.archived, "archiveArrowUp", "Unarchive", marking({ archived: false })),
    item(isStored, "download", "Export as Markdown", exporting("markdown")),
    item(isStored, "download", "Export as JSONL", exporting("jsonl")),
    item(can("admin") && !row.archived, "shrink", "Compact", () => compact(row)),
    item(can("admin") && isStored && !row.archived, "rotateCcw", "Reset…", () => reset(row)),
    item(
      isStored && !row.isMain && can(row.archived ? "write" : "admin"),
      "trash",
      "Delete…",
      () => remove(row),
      true,
    ),
    item(!isStored, "trash", "End thread…", () => endIncognito(row), true),
  ].filter(Boolean);
}

// Without the id, a patch would create a session that has just been deleted.
export const patch = (row, fields) =>
  call("sessions.patch", {
    ...target(row),
    expectedSessionId: row.sessionId,
    keepTime: true,
    ...fields,
  });

const named = (row) => html`<b><bdi>${titleOf(row)}</bdi></b>`;

function label(row) {
  ask({
    title: "Label this session",
    text: "Lists show the label in place of the key. Leave it empty for none.",
    field: { label: "Label", value: row.label },
    verb: "Save",
    run: (text) => patch(row, { label: text.trim() || null }),
  });
}

function archive(row) {
  attempt(async () => {
    await patch(row, { archived: true });
    toast("Archived.", { undo: () => patch(row, { archived: false, pinned: row.pinned }) });
  });
}

function compact(row) {
  attempt(async () => {
    const { ok, compacted, reason } = await call("sessions.compact", target(row));
    toast(compacted ? "Compacted." : sentence(`not compacted: ${reason}`), { isProblem: !ok });
  }, "Summarising the conversation…");
}

function reset(row) {
  ask({
    title: "Reset this session?",
    text: html`${named(row)} starts anew. What was said stays readable as an earlier generation.`,
    verb: "Reset",
    run: () => call("sessions.reset", target(row)),
  });
}

async function deleteAndLeave(row) {
  await call("sessions.delete", {
    ...target(row),
    expectedSessionId: row.sessionId,
    archivedOnly: row.archived,
  });
  if (route.value.session?.key === row.key) go("#/sessions");
}

function remove(row) {
  ask({
    title: "Delete this session?",
    text: html`${named(row)} moves to Removed, from where it can be restored.`,
    verb: "Delete",
    isDangerous: true,
    async run() {
      await deleteAndLeave(row);
      toast("Deleted.", { undo: can("admin") && (() => restore(row)) });
    },
  });
}

export function endIncognito(row) {
  ask({
    title: "End this incognito thread?",
    text: "It was never written to disk, so it cannot be restored.",
    verb: "End thread",
    isDangerous: true,
    run: () => deleteAndLeave(row),
  });
}

export async function restore(row) {
  const record = { ...target(row), sessionId: row.sessionId, removedAt: row.removedAt };
  const { sessions, earlierGenerations } = await call("sessions.restore", record);
  if (!sessions && !earlierGenerations)
    throw new Error("there is nothing left to restore under this key");
  toast(
    sessions ? "Restored." : "Its key is in use again, so it came back as an earlier generation.",
  );
}
