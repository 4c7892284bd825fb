// What sessions, their kinds and the reasons for removing them are called.

const KINDS = { "spawn-child": "sub-agent" };
const REASONS = {
  keep: "Kept",
  deleted: "Deleted",
  "prune-stale": "Too old",
  "prune-finished-run": "Finished run",
  erase: "Erased for good",
  "cap-overflow": "Over the cap",
  "prune-missing": "No messages",
  "retire-dm-scope": "Unreachable DM",
  "prune-model-run": "Model probe",
};

export const kindName = (kind) => KINDS[kind] ?? kind;
export const reasonName = (reason) => REASONS[reason] ?? "Old archive";

/** Only `global` and `unknown` are keys of several agents. */
export const identity = ({ key, agentId }) =>
  key.startsWith("agent:") ? key : `${agentId} ${key}`;

export const target = ({ key, agentId }) => ({ key, agentId });

/** Params of `sessions.list`, for rows of any key that `titleOf` can name. */
export const TITLED = { includeGlobal: true, includeUnknown: true, includeDerivedTitles: true };

export const titleOf = ({ key, label, displayName, derivedTitle }) =>
  label || displayName || derivedTitle || key.replace(/^agent:[^:]*:/, "");

/** `updatedAt` also changes with a session's settings. */
export const lastWritten = (row) => row.lastMessageAt ?? row.lastInteractionAt ?? row.updatedAt;
