// What was typed here and is not in a transcript. It outlasts a change of view and a reload.

import { call, connection, listen } from "../core/gateway.js";
import { chatLink, go, randomId, route } from "../core/router.js";
import { keptState } from "../core/state.js";
import { identity } from "../sessions/names.js";
import { textOf } from "./content.js";

export const NEW_THREAD = "new";
const REPLY_LOST = "The gateway took this command, but the connection broke before its reply came.";

// Each item has the `name` of its composer. That of an incognito thread `isSecret`, and stays in memory.
const storable = (items) => items.filter(({ isSecret, isAccepted }) => !isSecret && !isAccepted);

/** `{name, text, problem}`, where a problem is why the gateway has refused the text. */
export const drafts = keptState("openclaw.drafts", [], storable);

/** `{id, name, text, params, isAccepted, reply}`. A command stays, since no transcript shows it. */
export const sent = keptState("openclaw.sent", [], storable);

export const draftOf = (name) => drafts.value.find((each) => each.name === name);
const replyOf = (id) => sent.value.find((each) => each.id === id)?.reply;
export const isCommand = ({ text }) => text.trimStart().startsWith("/");

export function setDraft(draft) {
  const others = drafts.value.filter(({ name }) => name !== draft.name);
  drafts.set(draft.text ? [...others, draft] : others);
}

export const forget = (fits) => sent.set(sent.value.filter((each) => !fits(each)));
const change = (id, fields) =>
  sent.set(sent.value.map((each) => (each.id === id ? { ...each, ...fields } : each)));

export function send({ key, agentId, incognito }, text) {
  add({ name: identity({ key, agentId }), text, isSecret: incognito, params: { sessionKey: key, agentId } });
}

/** `params` are those of `sessions.create`. */
export function startThread(params, text) {
  add({ name: NEW_THREAD, text, isSecret: params.incognito, params });
}

function add(fields) {
  const message = { id: randomId(), ...fields };
  forget(({ name, isAccepted }) => name === message.name && isAccepted);
  sent.set([...sent.value, message]);
  deliver(message);
}

/** A message keeps its id, so the gateway stores it once however often this runs. */
async function deliver(message) {
  const { id, name, text, isSecret } = message;
  try {
    await (name === NEW_THREAD ? create : append)(message);
  } catch (error) {
    if (error.isLost) return;
    forget((each) => each.id === id);
    const typed = [text, draftOf(name)?.text].filter(Boolean).join("\n");
    setDraft({ name, text: typed, isSecret, problem: error.message });
  }
}

async function append(message) {
  const { id, text, params } = message;
  const { status } = await call("chat.send", { ...params, message: text, idempotencyKey: id });
  if (status === "started") change(id, { isAccepted: true });
  else if (isCommand(message)) change(id, { isAccepted: true, reply: replyOf(id) ?? REPLY_LOST });
  else forget((each) => each.id === id);
}

async function create(first) {
  const { id, text, params } = first;
  // A command is sent by itself, so that its reply can be told by its id.
  const message = isCommand(first) ? "" : text;
  const { key } = await call("sessions.create", { ...params, message, idempotencyKey: id });
  forget((each) => each.id === id);
  if (!message) send({ ...params, key }, text);
  if (route.value.view === "new") go(chatLink({ ...params, key }));
}

connection.watch(({ phase }) => {
  if (phase === "online") sent.value.filter(({ isAccepted }) => !isAccepted).forEach(deliver);
});

listen("chat", ({ runId, state, message, errorMessage }) => {
  const isAnswered = state !== "delta" && sent.value.some(({ id }) => id === runId);
  if (isAnswered) change(runId, { reply: errorMessage ?? textOf(message) });
});
