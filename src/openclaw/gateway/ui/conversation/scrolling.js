// Keeps the reader's place while messages are added above and below.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR_PX = 48;

/** It starts at the word or message that a search has found, or else at the end, and follows the end while it is there. */
export function useScrolling({ items, hasNewer }) {
  const scroller = useRef(null);
  const place = useRef({ follows: true, first: null, firstTop: 0, scrollTop: 0 }).current;
  const [isAtEnd, setAtEnd] = useState(true);
  place.hasNewer = hasNewer;

  function scrollTo(top) {
    scroller.current.scrollTop = top;
    place.scrollTop = scroller.current.scrollTop;
  }

  function settle() {
    const box = scroller.current;
    if (!box) return;
    const sought = !place.first && (box.querySelector(".sought mark") ?? box.querySelector(".sought"));
    if (sought) {
      const { top, height } = sought.getBoundingClientRect();
      const margin = Math.max(NEAR_PX, (box.clientHeight - height) / 2);
      scrollTo(box.scrollTop + top - box.getBoundingClientRect().top - margin);
      follow(isNearEnd(box));
    } else if (place.follows) scrollTo(box.scrollHeight);
    else if (place.first?.isConnected && place.first.offsetTop !== place.firstTop) {
      scrollTo(box.scrollTop + place.first.offsetTop - place.firstTop);
    }
    // The first item may be a tool's result, which moves into its call when that is loaded.
    place.first = box.querySelector(".item + .item") ?? box.querySelector(".item");
    place.firstTop = place.first?.offsetTop;
  }

  const isNearEnd = (box) =>
    !place.hasNewer && box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_PX;

  function follow(follows) {
    place.follows = follows;
    setAtEnd(follows);
  }

  useLayoutEffect(settle);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(settle);
    observer.observe(scroller.current);
    return () => observer.disconnect();
  }, [Boolean(items)]);

  return {
    scroller,
    isAtEnd,
    onScroll() {
      const box = scroller.current;
      if (box.scrollTop !== place.scrollTop) follow(isNearEnd(box));
      place.scrollTop = box.scrollTop;
    },
    toEnd() {
      follow(true);
      settle();
    },
  };
}
