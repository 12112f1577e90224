// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const roughly = (number) => compact.format(number);

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} perSecond */
export const rate = (perSecond) =>
  `${perSecond === null ? "–" : compact.format(Math.round(perSecond * 10) / 10)}/s`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${short.format(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  /** @type {[number, string][]} */
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
    [1, "ms"],
  ];
  const [length, unit] = units.find(([least]) => ms >= least) ?? [0.001, "µs"];
  return `${short.format(Math.max(ms, 0) / length)} ${unit}`;
}

/** Milliseconds since 1970, with the microseconds that `Date` drops. @param {string} time */
export function instant(time) {
  const [seconds, fraction = "0"] = time.slice(0, -1).split(".");
  return Date.parse(`${seconds}Z`) + Number(`0.${fraction}`) * 1000;
}

/** In the browser's time zone, with the date unless it is today. @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  // Swedish writes them as ISO 8601 does.
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/** @param {string} text @param {number} most In characters. */
export function shortened(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}
