// The current view. A browser stores URLs and titles, so they must not name an incognito thread.

import { useEffect } from "preact/hooks";
import { State, useValue } from "./state.js";

const incognito = new Map(); // by a random name that means nothing once the page is gone

export const route = new State(parse());
addEventListener("hashchange", () => route.set(parse()));

function parse() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const params = new URLSearchParams(query);
  const number = (name) =>
    /^\d{1,15}$/.test(params.get(name)) ? Number(params.get(name)) : undefined;
  const session = params.has("key")
    ? { key: params.get("key"), agentId: params.get("agent") ?? undefined }
    : incognito.get(params.get("thread"));
  const view = path === "chat" && !session ? "sessions" : path;
  const place = {
    sessionId: params.get("session") ?? undefined,
    generation: number("generation"),
    removedAt: number("removed"),
    at: number("at"),
    words: params.getAll("word"),
  };
  return { view, session, place, params };
}

/** A choice within a view. It is in the address, so that it outlasts a reload. */
export function useParam(name, usual) {
  const { view, params } = useValue(route);
  function set(value) {
    params.set(name, value);
    history.replaceState(null, "", `#/${view}?${params}`);
    route.set(parse());
  }
  return [params.get(name) ?? usual, set];
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");

/** A link with a `sessionId` leads to the same generation after a reset. */
export function chatLink(session, { sessionId, generation, removedAt, at, words = [] } = {}) {
  const { key, agentId } = session;
  const params = new URLSearchParams(session.incognito ? { thread: alias(session) } : { key });
  if (agentId && !key.startsWith("agent:")) params.set("agent", agentId);
  if (sessionId) params.set("session", sessionId);
  if (removedAt) params.set("removed", removedAt);
  for (const word of words) params.append("word", word);
  if (generation) params.set("generation", generation);
  if (at !== undefined) params.set("at", at);
  return `#/chat?${String(params).replaceAll("%3A", ":")}`;
}

function alias({ key, agentId }) {
  const name = [...incognito].find(([, each]) => each.key === key)?.[0] ?? randomId();
  incognito.set(name, { key, agentId, incognito: true });
  return name;
}

export function go(link) {
  location.hash = link;
}

export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · OpenClaw`;
  }, [title]);
}
