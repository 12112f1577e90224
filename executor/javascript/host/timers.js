// Cancels the timers that a function leaves behind, which would otherwise fire in later requests.
// Those of a module's top level stay, and so do those of packages and those that are `unref`ed.
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers";
import { owner } from "./owners.js";

/** @typedef {{ timer: any, origin: { stack?: string } }} Noted */

const FIRST_SWEEP = 1024;
/** Enough to see the top level of a module that a function imports, below its helpers. */
const FRAMES = 16;
/**
 * Noting where a timeout was set takes a sixth of a small route's time. So that stops after this
 * many, unless one has been left behind. The first that is left behind after that is kept.
 */
const TRIAL = 1000;
let trialLeft = TRIAL;

export class NotedTimers {
  /** @type {Noted[]} */
  list = [];
  #sweepAt = FIRST_SWEEP;

  /** @param {Noted} noted */
  add(noted) {
    if (this.list.push(noted) < this.#sweepAt) return;
    this.list = this.list.filter((each) => !each.timer._destroyed);
    this.#sweepAt = FIRST_SWEEP + 2 * this.list.length;
  }
}

/** Of attempts that ended while others were open. */
let deferred = new NotedTimers();

/**
 * @param {Function} start
 * @param {unknown} self
 * @param {unknown[]} parameters
 */
function startTimer(start, self, parameters) {
  const timer = Reflect.apply(start, self, parameters);
  const attempt = owner();
  if (!attempt?.isOpen) return timer;
  const origin = {};
  if (timer._repeat || trialLeft-- > 0) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = FRAMES;
    Error.captureStackTrace(origin, startTimer);
    Error.stackTraceLimit = stackTraceLimit;
  }
  (attempt.timers ??= new NotedTimers()).add({ timer, origin });
  return timer;
}

/** Whether a package, Node.js or a top level has set the timer. @param {string} stack */
function isLasting(stack) {
  const caller = stack.split("\n", 2)[1] ?? "";
  return (
    /\/node_modules\/|[( ]node:/.test(caller) ||
    /at (ModuleJob\w*\.run|Module\._compile)/.test(stack)
  );
}

/** @param {Noted} noted */
function cancel({ timer, origin }) {
  if (timer._destroyed || !timer.hasRef() || !origin.stack) return;
  if (!isLasting(origin.stack)) clearTimeout(timer);
}

/**
 * At an attempt's end. A queue in a module may have run another attempt's step within this one, and
 * that attempt would wait for ever. So a timer that fires only once stays until no attempt is open.
 * @param {import("./objects.js").Attempt} attempt
 * @param {boolean} isLast
 */
export function cancelTimers(attempt, isLast) {
  for (const noted of attempt.timers?.list ?? []) {
    if (noted.timer._destroyed) continue;
    if (!noted.timer._repeat) trialLeft = Infinity;
    if (isLast || noted.timer._repeat) cancel(noted);
    else deferred.add(noted);
  }
  attempt.timers = undefined;
  if (!isLast || deferred.list.length === 0) return;
  deferred.list.forEach(cancel);
  deferred = new NotedTimers();
}

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  const watched = { [name]: new Proxy(timers[name], { apply: startTimer }) };
  Object.assign(globalThis, watched);
  Object.assign(timers, watched);
}
syncBuiltinESMExports();
