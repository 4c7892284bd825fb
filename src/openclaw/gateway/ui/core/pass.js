// The pass that signs this tab in. Tabs hand it to each other, so it needs no lasting storage.

const STORED = "openclaw.pass";
const ANSWER_MS = 250;
const tabs = new BroadcastChannel(`${STORED} ${location.pathname}`);

export const heldPass = () => sessionStorage.getItem(STORED);
export const keepPass = (pass) => sessionStorage.setItem(STORED, pass);
export const dropPass = () => sessionStorage.removeItem(STORED);

/** Gives null if no other tab is signed in. */
export function borrowPass() {
  return new Promise((resolve) => {
    tabs.addEventListener("message", ({ data }) => data.pass && resolve(data.pass));
    tabs.postMessage({ wantsPass: true });
    setTimeout(resolve, ANSWER_MS, null);
  });
}

/** Signs out every tab, or a reload would borrow the pass again. */
export function signOut() {
  tabs.postMessage({ signsOut: true });
  forgetAll();
}

// The reload leaves no session data in memory.
function forgetAll() {
  sessionStorage.clear();
  location.replace(location.pathname);
}

tabs.addEventListener("message", ({ data }) => {
  if (data.signsOut) forgetAll();
  else if (data.wantsPass && heldPass()) tabs.postMessage({ pass: heldPass() });
});
