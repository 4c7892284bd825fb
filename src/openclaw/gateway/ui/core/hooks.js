import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { connection } from "./gateway.js";
import { useValue } from "./state.js";

/** Requests again when an input changes or on reconnection, keeping the last answer meanwhile. */
export function useAnswer(ask, inputs) {
  const { epoch } = useValue(connection);
  const [attempt, setAttempt] = useState(0);
  const [result, setResult] = useState({ isLoading: true });
  useLayoutEffect(() => {
    let isWanted = true;
    setResult(({ data }) => ({ data, isLoading: true }));
    ask().then(
      (data) => isWanted && setResult({ data }),
      (error) => isWanted && setResult({ error }),
    );
    return () => (isWanted = false);
  }, [epoch, attempt, ...inputs]);
  return { ...result, again: () => setAttempt((count) => count + 1) };
}

/** A `State` with `start` and `stop`, which lives as long as its inputs stay the same. */
export function useFeed(make, inputs) {
  const feed = useMemo(make, inputs);
  useLayoutEffect(() => {
    feed.start();
    return () => feed.stop();
  }, [feed]);
  return [useValue(feed), feed];
}

/** The value, once it has stopped changing. */
export function useSettled(value, ms = 200) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
