// Tells which attempt the code that is running belongs to, and so whose a timer, an uncaught error
// or a printed line is.
import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";

/** @typedef {import("./objects.js").Attempt} Attempt */
/** @typedef {import("./routes.js").Handler} Handler */

/**
 * Tracking slows every promise, and tells nothing while each attempt ends within its first turn. So
 * it pauses after this many attempts in a row of functions that show no sign of waiting, unless an
 * attempt has had to wait.
 */
const TRIAL = 256;

/** @type {AsyncLocalStorage<Attempt>} */
const owners = new AsyncLocalStorage();
let trialLeft = TRIAL;
/** @type {Attempt | undefined} */
let latest;

/** A function of the app. Tracking cannot start in mid-attempt, so it must be known beforehand. */
export class WatchedFunction {
  /** @param {Handler} handler */
  constructor(handler) {
    this.mayWait = types.isAsyncFunction(handler);
    /** @type {Handler} */
    this.handler = this.mayWait
      ? handler
      : (...parameters) => {
          const result = /** @type {any} */ (handler(...parameters));
          this.mayWait ||= typeof result?.then === "function";
          return result;
        };
  }
}

/**
 * Runs code of an attempt.
 * @template T
 * @param {Attempt} attempt
 * @param {boolean} mayWait
 * @param {() => T} body
 */
export function runAs(attempt, mayWait, body) {
  latest = attempt;
  if (mayWait) trialLeft = Math.max(trialLeft, TRIAL);
  if (trialLeft === 0) return body();
  if (--trialLeft > 0) return owners.run(attempt, body);
  owners.disable();
  return body();
}

/** Once an attempt has had to wait. */
export function trackForGood() {
  trialLeft = Infinity;
}

/** If not, `owner` gives the latest attempt, which is right only while that is open. */
export function isTracking() {
  return trialLeft > 0;
}

/** It may have ended. None for what a module's top level has started. */
export function owner() {
  return isTracking() ? owners.getStore() : latest;
}
