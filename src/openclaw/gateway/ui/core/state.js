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

export function useValue(state) {
  const [, setSeen] = useState(state.value);
  useLayoutEffect(() => {
    setSeen(state.value);
    return state.watch(setSeen);
  }, [state]);
  return state.value;
}
