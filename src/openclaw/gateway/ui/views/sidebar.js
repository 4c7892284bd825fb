// On a phone, it is the bar at the bottom.

import { html } from "../core/html.js";
import { signOut } from "../core/pass.js";
import { useValue } from "../core/state.js";
import { nextTheme, theme } from "../core/theme.js";
import { Icon, IconButton } from "../parts/icon.js";
import { Recent } from "../sessions/recent.js";

const PLACES = [
  ["new", "plus", "New thread"],
  ["sessions", "messagesSquare", "Sessions"],
  ["search", "search", "Search"],
  ["usage", "chartColumn", "Usage"],
  ["channels", "plug", "Channels"],
  ["cron", "clock", "Cron"],
  ["storage", "database", "Storage"],
];
const THEME_ICONS = { system: "monitor", light: "sun", dark: "moon" };

export function Sidebar({ view, session, isOnline }) {
  const chosen = useValue(theme);
  return html`
    <aside class="sidebar">
      <p class="brand"><span class="logo" />OpenClaw</p>
      <nav class="places" aria-label="Main">
        ${PLACES.map(
          ([place, icon, name]) => html`
            <a href=${`#/${place}`} aria-current=${place === view ? "page" : undefined}>
              <${Icon} name=${icon} />${name}
              ${place === "search" && html`<kbd aria-hidden="true">Ctrl K</kbd>`}
            </a>
          `,
        )}
      </nav>
      <${Recent} current=${session} />
      <div class="foot">
        <span class="link-state">
          <span class="dot ${isOnline ? "online" : "offline"}" />
          ${isOnline ? "Connected" : "Offline"}
        </span>
        <${IconButton}
          name=${THEME_ICONS[chosen]}
          label=${`Theme: ${chosen}`}
          onClick=${nextTheme}
        />
        <${IconButton} name="logOut" label="Sign out" onClick=${signOut} />
      </div>
    </aside>
  `;
}
