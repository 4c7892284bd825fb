// The current view. A browser stores URLs and titles, so they must not name an incognito thread.

import { useEffect } from "preact/hooks";
import { State } from "./state.js";

const incognito = new Map(); // by a random name that means nothing once the page is gone

export const route = new State(parse());
addEventListener("hashchange", () => route.set(parse()));

function parse() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const params = new URLSearchParams(query);
  const number = (name) =>
    /^\d{1,9}$/.test(params.get(name)) ? Number(params.get(name)) : undefined;
  const session = params.has("key")
    ? { key: params.get("key"), agentId: params.get("agent") ?? undefined }
    : incognito.get(params.get("thread"));
  const view = path === "chat" && !session ? "sessions" : path;
  return { view, session, generation: number("generation") ?? 0, at: number("at") };
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");

export function chatLink(session, { generation, at } = {}) {
  const { key, agentId } = session;
  const params = new URLSearchParams(session.incognito ? { thread: alias(session) } : { key });
  if (agentId && !key.startsWith("agent:")) params.set("agent", agentId);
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
