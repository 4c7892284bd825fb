import { moment } from "../core/format.js";
import { html } from "../core/html.js";
import { go } from "../core/router.js";
import { Select } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { MenuButton } from "../parts/menu.js";
import { actionsFor } from "../sessions/actions.js";
import { ContextBar, Marks } from "../sessions/marks.js";
import { titleOf } from "../sessions/names.js";

/** `row` is missing until the session has been read. */
export function Header({ session, row, earlier, generation, linkTo, isRemoved }) {
  const generations = [
    [0, "Current"],
    ...(earlier ?? []).map(({ endedAt }, index) => [
      index + 1,
      endedAt ? `Until ${moment(endedAt)}` : `Earlier ${index + 1}`,
    ]),
  ];
  return html`
    <header class="view-header chat-header">
      <a class="button quiet square back" href="#/sessions" aria-label="Back to sessions">
        <${Icon} name="arrowLeft" />
      </a>
      <div class="heading">
        <div>
          <h1><bdi>${!row && session.incognito ? "Incognito thread" : titleOf(row ?? session)}</bdi></h1>
          ${row && html`<${Marks} row=${row} />`}
        </div>
        <p>
          ${row && html`${row.agentId} · ${row.model}<span class="key"> · <bdi>${row.key}</bdi></span>`}
        </p>
      </div>
      ${
        generations.length > 1 &&
        html`<${Select}
          label="Generation"
          value=${generation}
          options=${generations}
          onChange=${(chosen) => go(linkTo(Number(chosen)))}
        />`
      }
      ${
        row &&
        !isRemoved &&
        html`
          <${ContextBar} row=${row} />
          <${MenuButton} label="Session actions" items=${() => actionsFor(row)} />
        `
      }
    </header>
  `;
}
