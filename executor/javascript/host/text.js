// Keys and times, in the same forms as in C++ and Python.
import { Fatal } from "./addon.js";

/** @typedef {string | Uint8Array} Key */

const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const HIGH_BYTES = /[\x80-\xff]/g;
const ESCAPES = /([\udc80-\udcff])/u;
const LATEST_TIME = 2 ** 62 / 1e6;

/**
 * If the bytes are not UTF-8, those above 127 become lone surrogates, which `keyBytes` turns back.
 * @param {string} binary A character for each byte.
 */
export function keyText(binary) {
  if (binary.search(HIGH_BYTES) < 0) return binary;
  try {
    return strictUtf8.decode(Buffer.from(binary, "latin1"));
  } catch {
    return binary.replace(HIGH_BYTES, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
  }
}

/**
 * @param {Key} key
 * @returns {Key}
 */
export function keyBytes(key) {
  if (key instanceof Uint8Array) return key;
  if (typeof key !== "string") {
    throw new Fatal(
      `a name, key or group is a string or a Uint8Array, not ${typeof key}; ` +
        "sakia.ordinal(n) makes a key of a number",
    );
  }
  if (!ESCAPES.test(key)) return key;
  const parts = key.split(ESCAPES);
  return Buffer.concat(
    parts.map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - 0xdc00) : Buffer.from(part))),
  );
}

/**
 * A key that sorts by number: 20 decimal digits.
 * @param {number | bigint} n
 */
export function ordinal(n) {
  const whole = BigInt(n);
  if (BigInt.asUintN(64, whole) !== whole) {
    throw new RangeError(`ordinal(${n}) needs a number from 0 to 2**64 - 1`);
  }
  return whole.toString().padStart(20, "0");
}

/** @param {Date | number} time A plain number counts milliseconds since 1970. */
export function nanoseconds(time) {
  const milliseconds = Number(time);
  if (!(Math.abs(milliseconds) < LATEST_TIME)) {
    throw new Fatal("event_time is out of range; a plain number counts milliseconds since 1970");
  }
  const whole = Math.floor(milliseconds);
  return BigInt(whole) * 1_000_000n + BigInt(Math.round((milliseconds - whole) * 1e6));
}

/**
 * One that would overflow, or is no number, stays out of range for the executor to refuse.
 * @param {number} milliseconds
 */
export function delayNanoseconds(milliseconds) {
  return milliseconds >= 0 && milliseconds < LATEST_TIME ? Math.round(milliseconds * 1e6) : -1;
}
