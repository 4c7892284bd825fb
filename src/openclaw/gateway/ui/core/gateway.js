// The connection: signing in, requests, events, and coming back after a break.

import { span } from "./format.js";
import { borrowPass, dropPass, heldPass, keepPass } from "./pass.js";
import { State } from "./state.js";

const PROTOCOL = 4;
const SIGNED_OUT_FOR = "openclaw.problem";
const RETRY_MS_MIN = 250;
const RETRY_MS_MAX = 8000;
const LINK_PREFIX = "#link=";

/** `phase` is connecting, online, reconnecting or signed-out. `epoch` counts the handshakes. */
export const connection = new State({ phase: "connecting", epoch: 0, scopes: [], problem: "" });

const listeners = new EventTarget();
const waiting = new Map();
let socket = null;
let offer = null;
let lastId = 0;
let failures = 0;
let retryTimer, silenceTimer;
let silenceMs = 15_000;

export class GatewayError extends Error {
  constructor({ message, details, retryable, retryAfterMs, isLost }) {
    super(message);
    this.detail = details?.code ?? details?.reason;
    Object.assign(this, { retryable, retryAfterMs, isLost });
  }
}

const lost = () =>
  new GatewayError({ message: "the gateway cannot be reached", retryable: true, isLost: true });

export const can = (scope) => connection.value.scopes.includes(`operator.${scope}`);

export function call(method, params = {}) {
  return connection.value.phase === "online" ? request(method, params) : Promise.reject(lost());
}

/** For the routes that answer with a file. */
export async function post(path, body) {
  const headers = { Authorization: `Bearer ${heldPass()}` };
  const request = fetch(path, { method: "POST", headers, body: JSON.stringify(body, wellFormed) });
  const response = await request.catch(() => Promise.reject(lost()));
  if (response.ok) return response.blob();
  const refusal = await response.json().catch(() => null); // A proxy's own error is no JSON.
  throw refusal ? new GatewayError(refusal.error) : lost();
}

export function listen(name, listener) {
  const pass = (event) => listener(event.detail);
  listeners.addEventListener(name, pass);
  return () => listeners.removeEventListener(name, pass);
}

export async function start() {
  addEventListener("hashchange", followLink);
  addEventListener("online", retryNow);
  if (followLink()) return;
  const problem = sessionStorage.getItem(SIGNED_OUT_FOR) ?? "";
  sessionStorage.removeItem(SIGNED_OUT_FOR);
  const token = heldPass() ?? (!problem && (await borrowPass()));
  if (offer) return; // A link was followed meanwhile.
  if (!token) return connection.update({ phase: "signed-out", problem });
  keepPass(token);
  open({ token });
}

function followLink() {
  if (!location.hash.startsWith(LINK_PREFIX)) return false;
  const link = location.hash.slice(LINK_PREFIX.length);
  history.replaceState(null, "", location.pathname);
  open({ link });
  return true;
}

/** Sends the secret as both token and password; the gateway checks the one it is set up for. */
export function signIn(secret) {
  connection.update({ problem: "" });
  return open({ token: secret, password: secret });
}

export function retryNow() {
  if (!socket && offer) open(offer);
}

function request(method, params) {
  const id = String(++lastId);
  socket.send(JSON.stringify({ type: "req", id, method, params }, wellFormed));
  return new Promise((resolve, reject) => waiting.set(id, { resolve, reject }));
}

// The gateway refuses a lone surrogate, such as half an emoji.
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

/** Settles when this attempt has succeeded or failed. */
function open(auth) {
  hangUp();
  offer = auth;
  socket = new WebSocket(
    `${location.protocol.replace("http", "ws")}//${location.host}${location.pathname}`,
  );
  expectTraffic();
  return new Promise((settled) => {
    socket.onclose = () => settled(broke());
    socket.onmessage = ({ data }) => {
      expectTraffic();
      const frame = JSON.parse(data);
      if (frame.type === "res") answer(frame);
      else if (frame.event === "connect.challenge") settled(shakeHands());
      else listeners.dispatchEvent(new CustomEvent(frame.event, { detail: frame.payload }));
    };
  });
}

function answer({ id, ok, payload, error }) {
  const asker = waiting.get(id);
  waiting.delete(id);
  if (ok) asker?.resolve(payload);
  else asker?.reject(new GatewayError(error));
}

async function shakeHands() {
  const own = socket;
  try {
    const hello = await request("connect", {
      minProtocol: PROTOCOL,
      maxProtocol: PROTOCOL,
      client: { id: "openclaw-control-ui", mode: "ui", version: "1", platform: "web" },
      auth: offer,
    });
    const [, roster] = await Promise.all([request("sessions.subscribe"), request("agents.list")]);
    offer = { token: hello.auth.pass };
    keepPass(hello.auth.pass);
    failures = 0;
    silenceMs = 2.5 * hello.policy.tickIntervalMs;
    connection.update({
      phase: "online",
      epoch: connection.value.epoch + 1,
      scopes: hello.auth.scopes,
      agents: roster.agents,
      defaultAgent: roster.defaultId,
      problem: "",
    });
  } catch (error) {
    if (socket === own) refused(error);
  }
}

function refused(error) {
  const held = heldPass();
  if (offer.link && held) return open({ token: held });
  const wasPass = offer.token === held;
  const isLockedOut = error.detail === "AUTH_RATE_LIMITED";
  const wait = isLockedOut && (span(error.retryAfterMs + 59_999) || "a moment");
  const problem = isLockedOut ? `${error.message} from this address: wait ${wait}` : error.message;
  if (error.retryable && wasPass) return broke(isLockedOut ? problem : "");
  const isOver = wasPass && error.detail?.startsWith("AUTH_");
  dropPass();
  giveUp(isOver ? "your sign-in has ended: sign in again" : problem);
}

function giveUp(problem) {
  hangUp();
  offer = null;
  if (!connection.value.epoch) return connection.update({ phase: "signed-out", problem });
  // After a reload, whoever signs in next finds no dialog, list or thread of the last one.
  sessionStorage.setItem(SIGNED_OUT_FOR, problem);
  location.reload();
}

/** `problem` is why a gateway that does answer has turned the page away. */
function broke(problem = "") {
  if (connection.value.phase === "signed-out") return giveUp(lost().message);
  hangUp();
  connection.update({ phase: "reconnecting", problem });
  const pause = Math.min(RETRY_MS_MAX, RETRY_MS_MIN * 2 ** failures++);
  retryTimer = setTimeout(retryNow, pause * (0.75 + Math.random() / 2));
}

function hangUp() {
  clearTimeout(retryTimer);
  clearTimeout(silenceTimer);
  if (socket) {
    socket.onclose = socket.onmessage = null;
    socket.close();
    socket = null;
  }
  for (const { reject } of waiting.values()) reject(lost());
  waiting.clear();
}

// A lost network does not close the socket; only missing ticks reveal the loss.
function expectTraffic() {
  clearTimeout(silenceTimer);
  silenceTimer = setTimeout(() => socket.onclose(), silenceMs);
}
