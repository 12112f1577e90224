// Cancels the timers that a function leaves behind, which would otherwise fire in later requests.
// Those of a module's top level stay, and so do those of packages and those that are `unref`ed.
import { AsyncLocalStorage } from "node:async_hooks";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers";

/** @typedef {{ timer: any, origin: { stack?: string } }} Noted */

const FIRST_SWEEP = 1024;
/** Enough to see the top level of a module that a function imports, below its helpers. */
const FRAMES = 16;

/** @type {import("./objects.js").Attempt | undefined} */
let running;
/** @type {Noted[]} The running attempt's. */
let noted = [];
let sweepAt = FIRST_SWEEP;
/**
 * Tells an attempt's code from what runs beside it. It slows every promise, so it is made only once
 * something does.
 * @type {AsyncLocalStorage<unknown> | undefined}
 */
let owners;
const resourcesAtStart = process.getActiveResourcesInfo();

/**
 * @param {Function} start
 * @param {unknown} self
 * @param {unknown[]} parameters
 */
function startTimer(start, self, parameters) {
  const timer = Reflect.apply(start, self, parameters);
  if (!running?.isOpen) {
    owners ??= new AsyncLocalStorage();
  } else if (!owners || owners.getStore() === running) {
    note(timer);
  }
  return timer;
}

/** @param {unknown} timer */
function note(timer) {
  const origin = {};
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = FRAMES;
  Error.captureStackTrace(origin, startTimer);
  Error.stackTraceLimit = stackTraceLimit;
  if (noted.push({ timer, origin }) < sweepAt) return;
  noted = noted.filter((each) => !each.timer._destroyed);
  sweepAt = FIRST_SWEEP + 2 * noted.length;
}

/** Once the top levels have run. */
export function finishLoading() {
  const lasting = (/** @type {string[]} */ kinds) =>
    kinds.filter((kind) => /Timeout|TCP|UDP|Process|FSEvent|Port/.test(kind)).length;
  if (lasting(process.getActiveResourcesInfo()) > lasting(resourcesAtStart)) {
    owners ??= new AsyncLocalStorage();
  }
}

/**
 * Runs an attempt's function.
 * @template T
 * @param {import("./objects.js").Attempt} attempt
 * @param {() => T} body
 */
export function withTimers(attempt, body) {
  running = attempt;
  return owners ? owners.run(attempt, body) : body();
}

/** Whether a package, Node.js or a top level has set the timer. @param {string} stack */
function isLasting(stack) {
  const caller = stack.split("\n", 2)[1] ?? "";
  return (
    /\/node_modules\/|[( ]node:/.test(caller) ||
    /at (ModuleJob\w*\.run|Module\._compile)/.test(stack)
  );
}

/** At an attempt's end. */
export function cancelTimers() {
  for (const { timer, origin } of noted) {
    if (timer._destroyed || !timer.hasRef()) continue;
    if (!isLasting(String(origin.stack))) clearTimeout(timer);
  }
  noted.length = 0;
}

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  const watched = { [name]: new Proxy(timers[name], { apply: startTimer }) };
  Object.assign(globalThis, watched);
  Object.assign(timers, watched);
}
syncBuiltinESMExports();
