// The newest sessions, in the sidebar.

import { useFeed } from "../core/hooks.js";
import { html } from "../core/html.js";
import { chatLink } from "../core/router.js";
import { Age } from "../parts/age.js";
import { Icon } from "../parts/icon.js";
import { ListFeed } from "./list-feed.js";
import { identity, lastWritten, TITLED, titleOf } from "./names.js";

const PARAMS = { ...TITLED, limit: 14, includeLastMessage: true, configuredAgentsOnly: true };

export function Recent({ current }) {
  const [{ rows }] = useFeed(() => new ListFeed(PARAMS), []);
  const link = (row) => html`
    <a
      key=${identity(row)}
      href=${chatLink(row)}
      class=${row.incognito && "incognito"}
      aria-current=${current && identity(row) === identity(current) ? "page" : undefined}
    >
      ${row.incognito && html`<${Icon} name="hatGlasses" label="Incognito" />`}
      <bdi>${titleOf(row)}</bdi>
      ${
        row.hasActiveRun
          ? html`<span class="dot running" role="img" aria-label="Running" />`
          : row.pinned
            ? html`<${Icon} name="pin" label="Pinned" />`
            : html`<${Age} at=${lastWritten(row)} />`
      }
    </a>
  `;
  return html`
    <nav class="recent" aria-label="Recent sessions">
      ${rows?.length > 0 && html`<p>Recent</p>`} ${rows?.map(link)}
    </nav>
  `;
}
