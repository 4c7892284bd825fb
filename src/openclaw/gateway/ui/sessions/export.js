import { call } from "../core/gateway.js";
import { target, titleOf } from "./names.js";

const EXTENSIONS = { markdown: "md", jsonl: "jsonl" };

export async function download(row, format, generation) {
  const parts = [];
  let part = { nextPosition: 0 };
  while (part.nextPosition !== null) {
    const from = { position: part.nextPosition, expectedSessionId: part.sessionId };
    part = await call("sessions.export", { ...target(row), format, generation, ...from });
    parts.push(new Blob([part.text]));
  }
  const name = titleOf(row)
    .replace(/[^\p{L}\p{M}\p{N}]+/gu, "-")
    .slice(0, 80);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  link.download = `${name}.${EXTENSIONS[format]}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
