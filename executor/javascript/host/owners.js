// Tells which attempt the code that is running belongs to, and so whose a timer, an uncaught error
// or a printed line is.
import { AsyncLocalStorage } from "node:async_hooks";

/** @typedef {import("./objects.js").Attempt} Attempt */

/**
 * Tracking slows every promise, and tells nothing while each attempt ends within its first turn. So
 * it stops after this many, unless one has had to wait.
 */
const TRIAL = 256;

/** @type {AsyncLocalStorage<Attempt>} */
const owners = new AsyncLocalStorage();
let trialLeft = TRIAL;
/** @type {Attempt | undefined} */
let latest;

/**
 * Runs code of an attempt.
 * @template T
 * @param {Attempt} attempt
 * @param {() => T} body
 */
export function runAs(attempt, body) {
  latest = attempt;
  if (trialLeft === 0) return body();
  if (--trialLeft > 0) return owners.run(attempt, body);
  owners.disable();
  return body();
}

/** Once an attempt has had to wait. */
export function trackForGood() {
  trialLeft = Infinity;
}

/** It may have ended. None for what a module's top level has started. */
export function owner() {
  return trialLeft > 0 ? owners.getStore() : latest;
}
