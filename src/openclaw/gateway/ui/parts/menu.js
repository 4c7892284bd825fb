// The one pop-up menu. It stands outside any list, whose rows may move while it is open.

import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "../core/html.js";
import { State, useValue } from "../core/state.js";
import { Icon, IconButton } from "./icon.js";

const GAP = 4;
const opened = new State(null);

/** `items` gives `{icon, name, run, isDangerous}` for each choice. */
export function MenuButton({ label, items }) {
  const open = (event) => opened.set({ anchor: event.currentTarget, label, items: items() });
  return html`<${IconButton}
    name="ellipsis"
    label=${label}
    aria-haspopup="menu"
    onClick=${open}
  />`;
}

export function MenuHost() {
  const menu = useValue(opened);
  return menu && html`<${Menu} key=${menu} menu=${menu} />`;
}

function Menu({ menu }) {
  const { anchor, label, items } = menu;
  const element = useRef(null);
  useLayoutEffect(() => {
    element.current.showPopover();
    place(element.current, anchor.getBoundingClientRect());
    element.current.firstElementChild.focus();
  }, []);

  const forget = () => opened.value === menu && opened.set(null);

  function close() {
    anchor.focus();
    forget();
  }

  function onKeyDown(event) {
    const buttons = [...element.current.children];
    const at = buttons.indexOf(document.activeElement);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (next !== undefined) buttons.at(next % buttons.length).focus();
    else if (event.key === "Tab" || event.key === "Escape") close();
    else return;
    event.preventDefault();
  }

  function choose(item) {
    close();
    item.run();
  }

  return html`
    <div
      class="menu"
      role="menu"
      popover="auto"
      aria-label=${label}
      ref=${element}
      onKeyDown=${onKeyDown}
      onToggle=${(event) => event.newState === "closed" && forget()}
    >
      ${items.map(
        (item) => html`
          <button
            type="button"
            role="menuitem"
            class=${item.isDangerous && "danger"}
            onClick=${() => choose(item)}
          >
            <${Icon} name=${item.icon} />${item.name}
          </button>
        `,
      )}
    </div>
  `;
}

function place(menu, anchor) {
  const fitsBelow = anchor.bottom + GAP + menu.offsetHeight < innerHeight;
  const top = fitsBelow ? anchor.bottom + GAP : anchor.top - GAP - menu.offsetHeight;
  menu.style.top = `${Math.max(GAP, top)}px`;
  menu.style.left = `${Math.max(GAP, anchor.right - menu.offsetWidth)}px`;
}
