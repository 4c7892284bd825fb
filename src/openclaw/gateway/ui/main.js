import { render } from "preact";
import { start } from "./core/gateway.js";
import { html } from "./core/html.js";
import { App } from "./views/app.js";

start();
render(html`<${App} />`, document.getElementById("app"));
