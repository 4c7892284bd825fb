import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { ConversationView } from "../conversation/view.js";
import { sentence } from "../core/format.js";
import { connection, retryNow } from "../core/gateway.js";
import { html } from "../core/html.js";
import { go, route } from "../core/router.js";
import { useValue } from "../core/state.js";
import { DialogHost } from "../parts/dialog.js";
import { Button } from "../parts/fields.js";
import { keepFocusWithin } from "../parts/focus.js";
import { MenuHost } from "../parts/menu.js";
import { Problem } from "../parts/states.js";
import { Toasts } from "../parts/toasts.js";
import { SessionsView } from "../sessions/view.js";
import { StorageView } from "../storage/view.js";
import { ChannelsView } from "./channels.js";
import { CronView } from "./cron.js";
import { NewThreadView } from "./new-thread.js";
import { SearchView } from "./search.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";
import { UsageView } from "./usage.js";

const VIEWS = new Map([
  ["sessions", SessionsView],
  ["chat", ConversationView],
  ["new", NewThreadView],
  ["search", SearchView],
  ["usage", UsageView],
  ["channels", ChannelsView],
  ["cron", CronView],
  ["storage", StorageView],
]);

export function App() {
  const { phase, epoch, problem } = useValue(connection);
  if (phase === "signed-out") return html`<${SignIn} problem=${problem} />`;
  const refusal = problem && sentence(problem);
  if (epoch) return html`<${Shell} isOnline=${phase === "online"} refusal=${refusal} />`;
  return html`
    <main class="gate">
      <span class="logo" />
      <p role="status">
        ${phase === "connecting" ? "Connecting…" : refusal || "The gateway does not answer. Trying again…"}
      </p>
    </main>
  `;
}

function Shell({ isOnline, refusal }) {
  const { view: named, session, place } = useValue(route);
  const view = VIEWS.has(named) ? named : "sessions";
  const key = JSON.stringify([view, session, place]);
  const main = useRef(null);
  useLayoutEffect(() => keepFocusWithin(main.current), []);
  useLayoutEffect(() => {
    addEventListener("keydown", onShortcut);
    return () => removeEventListener("keydown", onShortcut);
  }, []);
  // Move the keyboard focus into the new view, unless the view has taken the focus itself.
  useLayoutEffect(() => {
    if (!main.current.contains(document.activeElement)) main.current.focus();
  }, [key]);
  return html`
    <div class="shell" data-view=${view}>
      <${Sidebar} view=${view} session=${session} isOnline=${isOnline} />
      <main ref=${main} tabindex="-1">
        ${
          !isOnline &&
          html`<div class="banner warning" role="alert">
            <span>${refusal || "The connection to the gateway is lost. Reconnecting…"}</span>
            <${Button} onClick=${retryNow}>Try now<//>
          </div>`
        }
        <${View} key=${key} view=${view} session=${session} place=${place} />
        <${MenuHost} />
      </main>
      <${DialogHost} />
      <${Toasts} />
    </div>
  `;
}

function View({ view, ...where }) {
  const [error, retry] = useErrorBoundary(reportError);
  if (error)
    return html`<${Problem}
      error=${{ message: `this could not be shown: ${error.message}` }}
      retry=${retry}
    />`;
  return html`<${VIEWS.get(view)} ...${where} />`;
}

function onShortcut(event) {
  const isTyping = event.target.matches("input, textarea, select");
  const field = document.querySelector("main input[type=search], main textarea");
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    if (route.value.view === "search") field.focus();
    else go("#/search");
  } else if (event.key === "/" && !isTyping && field) field.focus();
  else return;
  event.preventDefault();
}
