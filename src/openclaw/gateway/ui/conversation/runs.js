// The latest run of each session. Its first words may come before its conversation is open.

import { connection, listen } from "../core/gateway.js";
import { textOf } from "./content.js";

const SESSIONS_MAX = 100;

/** By key: `{runId, state, text, errorMessage}`. */
export const runs = new Map();

listen("chat", ({ sessionKey, runId, state, message, errorMessage }) => {
  // The answer to a slash command must not end the run that is streaming in the same session.
  if (
    state !== "delta" &&
    runs.get(sessionKey)?.state === "delta" &&
    runs.get(sessionKey).runId !== runId
  )
    return;
  runs.delete(sessionKey);
  if (state === "delta" || state === "error") {
    runs.set(sessionKey, { runId, state, text: textOf(message), errorMessage });
  }
  if (runs.size > SESSIONS_MAX) runs.delete(runs.keys().next().value);
});

listen("sessions.changed", ({ sessionKey, reason }) => {
  if (["start", "new", "reset", "delete"].includes(reason)) runs.delete(sessionKey);
});

connection.watch(() => runs.clear());
