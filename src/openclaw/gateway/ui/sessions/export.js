import { fileName, save } from "../core/files.js";
import { call, post } from "../core/gateway.js";
import { target, titleOf } from "./names.js";

const EXTENSIONS = { markdown: "md", jsonl: "jsonl" };

/** A session that was reset comes as a ZIP file, with one file for each generation. */
export async function download(row, format) {
  const name = fileName(titleOf(row));
  const { sessionId, earlier, items } = await call("sessions.transcript", { ...target(row), limit: 1 });
  if (earlier.length) return save(await post("v1/export", { ...target(row), format }), `${name}.zip`);
  if (!items.length) throw new Error("nothing was said in this session, so there is nothing to export");
  const parts = [];
  for (let position = 0; position !== null; ) {
    const part = await call("sessions.export", { ...target(row), sessionId, format, position });
    parts.push(new Blob([part.text]));
    position = part.nextPosition;
  }
  save(new Blob(parts), `${name}.${EXTENSIONS[format]}`);
}
