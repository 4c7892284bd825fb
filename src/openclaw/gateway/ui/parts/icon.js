// `scripts/vendor-ui` fetches the icons that are imported here.

import { h } from "preact";
import { html } from "../core/html.js";
import archive from "../vendor/lucide/archive.mjs";
import archiveArrowUp from "../vendor/lucide/archive-arrow-up.mjs";
import arrowDown from "../vendor/lucide/arrow-down.mjs";
import arrowLeft from "../vendor/lucide/arrow-left.mjs";
import arrowUp from "../vendor/lucide/arrow-up.mjs";
import chartColumn from "../vendor/lucide/chart-column.mjs";
import check from "../vendor/lucide/check.mjs";
import chevronRight from "../vendor/lucide/chevron-right.mjs";
import clock from "../vendor/lucide/clock.mjs";
import copy from "../vendor/lucide/copy.mjs";
import database from "../vendor/lucide/database.mjs";
import download from "../vendor/lucide/download.mjs";
import ellipsis from "../vendor/lucide/ellipsis.mjs";
import hatGlasses from "../vendor/lucide/hat-glasses.mjs";
import info from "../vendor/lucide/info.mjs";
import logOut from "../vendor/lucide/log-out.mjs";
import messagesSquare from "../vendor/lucide/messages-square.mjs";
import monitor from "../vendor/lucide/monitor.mjs";
import moon from "../vendor/lucide/moon.mjs";
import pin from "../vendor/lucide/pin.mjs";
import pinOff from "../vendor/lucide/pin-off.mjs";
import plug from "../vendor/lucide/plug.mjs";
import plus from "../vendor/lucide/plus.mjs";
import rotateCcw from "../vendor/lucide/rotate-ccw.mjs";
import search from "../vendor/lucide/search.mjs";
import shrink from "../vendor/lucide/shrink.mjs";
import square from "../vendor/lucide/square.mjs";
import sun from "../vendor/lucide/sun.mjs";
import tag from "../vendor/lucide/tag.mjs";
import trash from "../vendor/lucide/trash.mjs";
import undo from "../vendor/lucide/undo-2.mjs";
import wrench from "../vendor/lucide/wrench.mjs";
import x from "../vendor/lucide/x.mjs";

const ICONS = {
  archive,
  archiveArrowUp,
  arrowDown,
  arrowLeft,
  arrowUp,
  chartColumn,
  check,
  chevronRight,
  clock,
  copy,
  database,
  download,
  ellipsis,
  hatGlasses,
  info,
  logOut,
  messagesSquare,
  monitor,
  moon,
  pin,
  pinOff,
  plug,
  plus,
  rotateCcw,
  search,
  shrink,
  square,
  sun,
  tag,
  trash,
  undo,
  wrench,
  x,
};

export function Icon({ name, label }) {
  const meaning = label ? { role: "img", "aria-label": label } : { "aria-hidden": "true" };
  return html`
    <svg class="icon" viewBox="0 0 24 24" ...${meaning}>
      ${ICONS[name].map(([tag, attributes]) => h(tag, attributes))}
    </svg>
  `;
}

export function IconButton({ name, label, ...rest }) {
  return html`
    <button type="button" class="button quiet square" aria-label=${label} title=${label} ...${rest}>
      <${Icon} name=${name} />
    </button>
  `;
}
