// Where the keyboard is: within a list, and after the focused element has gone.

import { useLayoutEffect, useRef } from "preact/hooks";

const ROW = "[data-row]";
const CONTROL = ":is(a[href], button, input, select, textarea, summary):not(:disabled)";

const controlsOf = (row) => (row.matches(CONTROL) ? [row] : [...row.querySelectorAll(CONTROL)]);

/** The control in `row` that has the place which `control` has in its own row. */
function counterpart(control, row) {
  const controls = row?.matches(ROW) ? controlsOf(row) : [];
  return controls[controlsOf(control.closest(ROW)).indexOf(control)] ?? controls[0];
}

/** Props for a list of `data-row` elements. Arrows move between rows, and Tab passes only one. */
export function useRowKeys() {
  const list = useRef(null);
  const current = useRef(null);

  function limitTabStops() {
    const rows = [...(list.current?.querySelectorAll(ROW) ?? [])];
    const reachable = rows.includes(current.current) ? current.current : rows[0];
    for (const row of rows) {
      for (const control of controlsOf(row)) control.tabIndex = row === reachable ? 0 : -1;
    }
  }

  useLayoutEffect(limitTabStops);
  return {
    ref: list,
    onFocusIn({ target }) {
      current.current = target.closest(ROW);
      limitTabStops();
    },
    onKeyDown(event) {
      const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
      const row = side && event.target.closest(ROW);
      const next = row && counterpart(event.target, row[side]);
      if (!next) return;
      event.preventDefault();
      next.focus();
    },
  };
}

/** For a text field above a list. */
export function enterRows(event) {
  const first = event.key === "ArrowDown" && document.querySelector(`main ${ROW}`);
  if (!first) return;
  event.preventDefault();
  controlsOf(first)[0]?.focus();
}

/** When the focused control is removed, the nearest one that is left takes the focus. */
export function keepFocusWithin(root) {
  let fallbacks = [];

  function remember({ target }) {
    const row = target.closest(ROW);
    const neighbours = row ? [row.nextElementSibling, row.previousElementSibling] : [];
    const nearby = target.closest(".card")?.querySelector(CONTROL);
    fallbacks = [target, ...neighbours.map((each) => counterpart(target, each)), nearby, root];
  }

  function restore() {
    if (document.activeElement !== document.body || fallbacks[0]?.isConnected) return;
    fallbacks.find((each) => each?.isConnected)?.focus({ preventScroll: true });
  }

  const observer = new MutationObserver(restore);
  observer.observe(root.parentElement, { childList: true, subtree: true });
  root.addEventListener("focusin", remember);
  return () => (observer.disconnect(), root.removeEventListener("focusin", remember));
}
