// What stands in for content that is not there.

import { useEffect, useRef } from "preact/hooks";
import { sentence } from "../core/format.js";
import { html } from "../core/html.js";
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

export function Problem({ error, retry }) {
  return html`
    <div class="notice danger" role="alert">
      <${Icon} name="info" />
      <span>${sentence(error.message)}</span>
      ${retry && html`<button type="button" class="button" onClick=${retry}>Try again</button>`}
    </div>
  `;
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
