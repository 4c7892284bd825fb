// What stands in for content that is not there.

import { useEffect, useRef } from "preact/hooks";
import { sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { Button } from "./fields.js";
import { Icon } from "./icon.js";

export function Empty({ icon, title, children, action }) {
  return html`
    <div class="empty">
      <span class="empty-icon"><${Icon} name=${icon} /></span>
      <h2>${title}</h2>
      <p>${children}</p>
      ${action}
    </div>
  `;
}

export function Loading({ what, lines = 6 }) {
  return html`
    <div class="skeleton" role="status" aria-label=${`Loading ${what}`}>
      ${Array.from({ length: lines }, () => html`<span />`)}
    </div>
  `;
}

/** `tone` is good, warning or danger. */
export function Notice({ tone = "", role, action, children }) {
  return html`
    <div class="notice ${tone}" role=${role}>
      <${Icon} name=${tone === "good" ? "check" : "info"} /><span>${children}</span>${action}
    </div>
  `;
}

export function Problem({ error, retry }) {
  const action = retry && html`<${Button} onClick=${retry}>Try again<//>`;
  return html`<${Notice} tone="danger" role="alert" action=${action}>${sentence(error.message)}<//>`;
}

/** A button that presses itself when it scrolls into view, once for each `page`. */
export function More({ page, load, children }) {
  const button = useRef(null);
  useEffect(() => {
    const observer = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && load(),
      { root: button.current.closest(".scroller"), rootMargin: "300px" },
    );
    observer.observe(button.current);
    return () => observer.disconnect();
  }, [page]);
  return html`
    <div class="more">
      <button type="button" class="button quiet" ref=${button} onClick=${load}>${children}</button>
    </div>
  `;
}
