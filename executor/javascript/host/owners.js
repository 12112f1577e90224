// Tells which attempt the code that is running belongs to, and so whose a timer, an uncaught error
// or a printed line is. Tracking cannot start in mid-attempt, so it is always on. It slows every
// promise, so the host makes as few as it can.
import { AsyncLocalStorage } from "node:async_hooks";

/** @typedef {import("./objects.js").Attempt} Attempt */

/** @type {AsyncLocalStorage<Attempt>} */
const owners = new AsyncLocalStorage();

/**
 * Runs code of an attempt.
 * @template T
 * @param {Attempt} attempt
 * @param {() => T} body
 */
export function runAs(attempt, body) {
  return owners.run(attempt, body);
}

/** It may have ended. None for what a module's top level has started. */
export function owner() {
  return owners.getStore();
}
