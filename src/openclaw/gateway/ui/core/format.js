// Numbers, times and errors as a person reads them.

export const DAY_MS = 86_400_000;
const SPANS = [
  ["y", 365 * DAY_MS],
  ["d", DAY_MS],
  ["h", 3_600_000],
  ["m", 60_000],
];
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"];
const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact" });
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const list = new Intl.ListFormat("en-GB");
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const number = whole.format;
export const roughly = rounded.format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(SIZES.length - 1, Math.floor(Math.log2(bytes || 1) / 10));
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power && value < 100 ? 1 : 0)} ${SIZES[power]}`;
}

/** Empty under a minute. */
export function span(ms) {
  const [unit, length] = SPANS.find(([, each]) => ms >= each) ?? [];
  return unit ? `${Math.floor(ms / length)}${unit}` : "";
}

/** Exact, as a setting would be written: 36h, and not 1d. */
export function duration(ms) {
  const units = [...SPANS.slice(1), ["s", 1000], ["ms", 1]];
  const [unit, length] = units.find(([, each]) => ms % each === 0);
  return `${ms / length}${unit}`;
}

export const dollars = (cost) => (cost > 0 && cost < 0.01 ? "< $0.01" : money.format(cost));

/** Counts with their nouns, leaving out those that are zero. */
export const tally = (counts) =>
  list.format(Object.entries(counts).flatMap(([noun, count]) => (count ? counted(count, noun) : [])));

export function moment(at) {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return "";
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** The gateway's messages are written to follow "Error:". */
export function sentence(message) {
  const start = message.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.!?]$/.test(start) ? start : `${start}.`;
}
