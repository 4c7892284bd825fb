// The parts of a stored message. Imported transcripts hold any shape, so nothing is taken on trust.

export function blocksOf(message) {
  const content = message?.content;
  return (Array.isArray(content) ? content : [content])
    .map((block) => (typeof block === "string" ? { type: "text", text: block } : block))
    .filter((block) => block && typeof block === "object");
}

export const asText = (value) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");

const isShownApart = ({ type, data }) =>
  type === "toolCall" || type === "thinking" || (type === "image" && typeof data === "string");

export function textOf(message) {
  return blocksOf(message)
    .filter((block) => !isShownApart(block))
    .map((block) => (block.type === "text" ? asText(block.text) : `[${asText(block.type)}]`))
    .join("\n\n");
}

export const callsOf = (message) => blocksOf(message).filter((block) => block.type === "toolCall");

export const isResult = (message) => message?.role === "toolResult" || message?.role === "tool";

const UNFINISHED = {
  error: "the reply has failed",
  length: "the reply was cut off at the model's length limit",
  content_filter: "the provider's content filter stopped the reply",
};

/** Why a turn has no whole answer at this item, if it has none. A person's own Stop is no failure. */
export function failureOf({ type, text, message }) {
  if (type === "failed") return text ?? UNFINISHED.error;
  if (message?.role !== "assistant") return "";
  const isUnfinished = Object.hasOwn(UNFINISHED, message.stopReason);
  return asText(message.errorMessage || (isUnfinished ? UNFINISHED[message.stopReason] : ""));
}

/** The items, with each tool result moved to its call where that is among them. */
export function withResults(items) {
  const open = new Map();
  return items.flatMap((item) => {
    const call = isResult(item.message) && open.get(item.message.toolCallId);
    if (call && !call.result) {
      call.result = item;
      return [];
    }
    const calls = callsOf(item.message).map((block) => ({
      name: block.name,
      input: block.arguments,
      id: block.id,
    }));
    for (const each of calls) open.set(each.id, each);
    return { ...item, calls };
  });
}
