// A list's scrolling area. Coming back to the same list returns to the same place and row.

import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "../core/html.js";

const left = new Map(); // by view: the list that it showed last, and the place in it

/** Its children must show the rows that they last showed as soon as they are drawn. */
export function Scroller({ view, list, children }) {
  const box = useRef(null);
  useLayoutEffect(() => {
    if (left.get(view)?.list !== list) left.set(view, { list, top: 0 });
    const { top, link } = left.get(view);
    box.current.scrollTop = top;
    const opened = [...box.current.querySelectorAll("a")].find((each) => each.href === link);
    opened?.focus({ preventScroll: true });
  }, [list]);
  const note = (fields) => Object.assign(left.get(view), fields);
  return html`
    <div
      class="scroller"
      ref=${box}
      onScroll=${({ target }) => note({ top: target.scrollTop })}
      onClick=${({ target }) => note({ link: target.closest("a")?.href })}
    >
      ${children}
    </div>
  `;
}
