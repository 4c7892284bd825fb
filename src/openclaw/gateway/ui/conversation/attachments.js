import { useEffect, useState } from "preact/hooks";
import { save } from "../core/files.js";
import { size } from "../core/format.js";
import { html } from "../core/html.js";
import { Button } from "../parts/fields.js";
import { Icon } from "../parts/icon.js";
import { attempt } from "../parts/toasts.js";

/** `load(index)` gives a blob. The gateway gives it an image's type only if it is a picture. */
export function Attachments({ attachments, load, isUser }) {
  return html`
    <div class="attachments ${isUser ? "user" : ""}">
      ${attachments.map((each, index) => {
        const Kind = each.mimeType.startsWith("image/") ? Picture : File;
        return html`<${Kind} ...${each} load=${() => load(index)} />`;
      })}
    </div>
  `;
}

function File({ fileName, size: bytes, load }) {
  const name = fileName || "attachment";
  return html`
    <${Button} onClick=${() => attempt(async () => save(await load(), name))}>
      <${Icon} name="download" /><bdi>${name}</bdi>${bytes > 0 && html`<small>${size(bytes)}</small>`}
    <//>
  `;
}

function Picture(attachment) {
  const [{ url, hasFailed }, setState] = useState({});
  const fail = () => setState({ hasFailed: true });
  useEffect(() => {
    const loading = attachment.load().then((blob) => blob.type.startsWith("image/") && URL.createObjectURL(blob));
    loading.then((url) => (url ? setState({ url }) : fail()), fail);
    return () => loading.then(URL.revokeObjectURL, () => {});
  }, []);
  if (hasFailed) return html`<${File} ...${attachment} />`;
  // The frame has its height before the picture has come, so that the text around it stays put.
  return html`
    <a class="picture" href=${url} target="_blank">
      ${url && html`<img src=${url} alt=${attachment.fileName || "Picture"} onError=${fail} />`}
    </a>
  `;
}
