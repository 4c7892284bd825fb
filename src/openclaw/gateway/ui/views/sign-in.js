import { useState } from "preact/hooks";
import { signIn } from "../core/gateway.js";
import { html } from "../core/html.js";
import { useTitle } from "../core/router.js";
import { Problem } from "../parts/states.js";

export function SignIn({ problem }) {
  useTitle("Sign in");
  const [isBusy, setBusy] = useState(false);

  async function submit(event) {
    event.preventDefault();
    setBusy(true);
    await signIn(event.target.elements.secret.value.trim());
    setBusy(false);
  }

  return html`
    <main class="gate">
      <form class="card" method="post" onSubmit=${submit}>
        <span class="logo" />
        <h1>Sign in to OpenClaw</h1>
        <input type="text" autocomplete="username" value="gateway" hidden />
        <label for="secret">Gateway token or password</label>
        <input id="secret" type="password" autocomplete="current-password" required autofocus />
        ${problem && html`<${Problem} error=${{ message: problem }} />`}
        <button class="button primary" disabled=${isBusy}>Sign in</button>
        <p>
          Or run <code>openclaw dashboard</code> where the gateway runs, for a link that signs you
          in.
        </p>
      </form>
    </main>
  `;
}
