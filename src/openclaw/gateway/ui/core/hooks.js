import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { connection, listen } from "./gateway.js";
import { useValue } from "./state.js";

/** Requests again when an input changes or on reconnection, keeping the last answer meanwhile. */
export function useAnswer(ask, inputs) {
  const { epoch } = useValue(connection);
  const [attempt, setAttempt] = useState(0);
  const [result, setResult] = useState({ isLoading: true });
  useLayoutEffect(() => {
    let isWanted = true;
    setResult((last) => ({ ...last, isLoading: true }));
    ask().then(
      (data) => isWanted && setResult({ data }),
      (error) => isWanted && setResult(({ data }) => ({ data, error })),
    );
    return () => (isWanted = false);
  }, [epoch, attempt, ...inputs]);
  return { ...result, again: () => setAttempt((count) => count + 1) };
}

/** Like `useAnswer`, and asks again `pauseMs(data)` after each answer, unless that is falsy. */
export function usePolled(ask, inputs, pauseMs) {
  const answer = useAnswer(ask, inputs);
  useEffect(() => {
    const pause = !answer.isLoading && pauseMs(answer.data);
    const timer = pause && setTimeout(answer.again, pause);
    return () => clearTimeout(timer);
  }, [answer.isLoading, answer.data]);
  return answer;
}

/** Calls back after a cleanup, a restore or a purge, which may have changed any session. */
export function useMaintenance(callback) {
  useEffect(() => listen("sessions.changed", ({ sessionKey }) => sessionKey || callback()), []);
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

/** One piece of work at a time. The step is `{doing}`, and then what the work gives, or `{error}`. */
export function useSteps() {
  const [step, setStep] = useState({});
  async function perform(doing, work) {
    setStep({ doing });
    setStep(await work().catch((error) => ({ error })));
  }
  return { ...step, perform, clear: () => setStep({}) };
}
