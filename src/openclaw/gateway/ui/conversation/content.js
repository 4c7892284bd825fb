// The parts of a stored message. Imported transcripts hold any shape, so nothing is taken on trust.

export function blocksOf(message) {
  const content = message?.content;
  return (Array.isArray(content) ? content : [content])
    .map((block) => (typeof block === "string" ? { type: "text", text: block } : block))
    .filter((block) => block && typeof block === "object");
}

export const asText = (value) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");

export function textOf(message) {
  return blocksOf(message)
    .filter((block) => block.type !== "toolCall" && block.type !== "thinking")
    .map((block) => (block.type === "text" ? asText(block.text) : `[${asText(block.type)}]`))
    .join("\n\n");
}

export const callsOf = (message) => blocksOf(message).filter((block) => block.type === "toolCall");

export const isResult = (message) => message?.role === "toolResult" || message?.role === "tool";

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
