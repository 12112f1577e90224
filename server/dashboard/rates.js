// Rates of counters, from their values at recent looks.

const WINDOW_MS = 5000;
const LEAST_SPAN_MS = 400;

/** @type {Map<string, {time: number, value: number}[]>} */
const samples = new Map();

/**
 * Notes a counter's value, and gives its growth per second, or null while that is unknown.
 * @param {string[]} name
 * @param {number} value
 */
export function rateOf(name, value) {
  const key = JSON.stringify(name);
  const time = performance.now();
  // A value above this one is from before a restart.
  const kept = (samples.get(key) ?? []).filter((sample) => sample.value <= value);
  while (kept.length > 1 && time - kept[0].time > WINDOW_MS) kept.shift();
  kept.push({ time, value });
  samples.set(key, kept);
  const span = time - kept[0].time;
  return span < LEAST_SPAN_MS ? null : ((value - kept[0].value) / span) * 1000;
}
