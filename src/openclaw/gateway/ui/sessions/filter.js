// What the text of the filter matches: whole keys as a glob, or else anything as it is written.

import { call } from "../core/gateway.js";
import { TITLED } from "./names.js";

/** Each tab, and whether any of its sessions fits some params. */
const LOOKUPS = {
  active: (params) => call("sessions.list", { ...TITLED, ...params, archived: false }),
  archived: (params) => call("sessions.list", { ...TITLED, ...params, archived: true }),
  removed: (params) => call("sessions.removed", params),
};

export async function tabsWithMatches(params, tabs = Object.keys(LOOKUPS)) {
  const found = await Promise.all(tabs.map((tab) => LOOKUPS[tab]({ ...params, limit: 1 })));
  return tabs.filter((_, index) => found[index].sessions.length);
}

/** A label may have a * or a ? too, so a glob that fits no key is taken as text. */
export async function paramsFor(text, agents) {
  const glob = { ...agents, match: text };
  const isGlob = /[*?]/.test(text) && (await tabsWithMatches(glob)).length > 0;
  return isGlob ? glob : { ...agents, search: text };
}
