// The replies that are being written. Their first words may come before a conversation is open.

import { connection, listen } from "../core/gateway.js";
import { textOf } from "./content.js";

const SESSIONS_MAX = 100;

/** By key: `{runId, text}`. How a run has ended is in its transcript. */
export const runs = new Map();

listen("chat", ({ sessionKey, runId, state, message }) => {
  if (state === "delta") runs.set(sessionKey, { runId, text: textOf(message) });
  // The answer to a slash command must not end the run that is streaming in the same session.
  else if (runs.get(sessionKey)?.runId === runId) runs.delete(sessionKey);
  if (runs.size > SESSIONS_MAX) runs.delete(runs.keys().next().value);
});

listen("sessions.changed", ({ sessionKey, reason }) => {
  if (["start", "new", "reset", "delete"].includes(reason)) runs.delete(sessionKey);
});

connection.watch(() => runs.clear());
