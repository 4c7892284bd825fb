// A value that lives outside any component, and redraws those that use it.

import { useLayoutEffect, useState } from "preact/hooks";

export class State {
  #watchers = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const watcher of [...this.#watchers]) watcher(value);
  }

  update(fields) {
    this.set({ ...this.value, ...fields });
  }

  watch(watcher) {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }
}

/** A state that outlasts a reload of its tab. `storable` leaves out what must stay in memory. */
export function keptState(name, initial, storable = (value) => value) {
  const state = new State(JSON.parse(sessionStorage.getItem(name)) ?? initial);
  state.watch((value) => {
    try {
      sessionStorage.setItem(name, JSON.stringify(storable(value)));
    } catch {
      sessionStorage.removeItem(name); // It is over the quota, and an older value would be wrong.
    }
  });
  return state;
}

export function useValue(state) {
  const [, setSeen] = useState(state.value);
  useLayoutEffect(() => {
    setSeen(state.value);
    return state.watch(setSeen);
  }, [state]);
  return state.value;
}
