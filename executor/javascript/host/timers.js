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

/** Of attempts that have ended. They go once none is open. */
let deferred = new NotedTimers();
let openCount = 0;
/**
 * Attempts that have left a timer that stays. It runs in their name, and may set further timers.
 * @type {WeakSet<import("./objects.js").Attempt>}
 */
const leftLasting = new WeakSet();

/**
 * @param {Function} start
 * @param {unknown} self
 * @param {unknown[]} parameters
 */
function startTimer(start, self, parameters) {
  const timer = Reflect.apply(start, self, parameters);
  const attempt = owner();
  if (!attempt || (!attempt.isOpen && leftLasting.has(attempt))) return timer;
  const origin = {};
  if (timer._repeat || !attempt.isOpen || trialLeft-- > 0) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = FRAMES;
    Error.captureStackTrace(origin, startTimer);
    Error.stackTraceLimit = stackTraceLimit;
  }
  if (attempt.isOpen) {
    (attempt.timers ??= new NotedTimers()).add({ timer, origin });
  } else {
    deferred.add({ timer, origin });
    if (openCount === 0) queueMicrotask(sweep); // The caller may yet `unref` it.
  }
  return timer;
}

/** Whether a package or Node.js has set the timer. @param {Noted} noted */
function isOfPackage({ origin }) {
  return /\/node_modules\/|[( ]node:/.test(origin.stack?.split("\n", 2)[1] ?? "");
}

/** @param {Noted} noted */
function isLasting(noted) {
  const { timer, origin } = noted;
  if (!timer.hasRef() || !origin.stack) return true;
  return isOfPackage(noted) || /at (ModuleJob\w*\.run|Module\._compile)/.test(origin.stack);
}

function sweep() {
  if (openCount > 0 || deferred.list.length === 0) return;
  for (const noted of deferred.list) {
    if (!noted.timer._destroyed && !isLasting(noted)) clearTimeout(noted.timer);
  }
  deferred = new NotedTimers();
}

/** At an attempt's start. */
export function countAttempt() {
  ++openCount;
}

/**
 * At an attempt's end. A queue in a module may have run another attempt's step within this one, and
 * that attempt would wait for ever. So a timer that fires only once stays until no attempt is open.
 * @param {import("./objects.js").Attempt} attempt
 */
export function cancelTimers(attempt) {
  for (const noted of attempt.timers?.list ?? []) {
    if (noted.timer._destroyed) continue;
    if (!noted.timer._repeat) trialLeft = Infinity;
    if (isLasting(noted)) {
      const isTimeoutOfPackage = !noted.timer._repeat && isOfPackage(noted);
      if (noted.origin.stack && !isTimeoutOfPackage) leftLasting.add(attempt);
    } else if (noted.timer._repeat) {
      clearTimeout(noted.timer);
    } else {
      deferred.add(noted);
    }
  }
  attempt.timers = undefined;
  --openCount;
  sweep();
}

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  const watched = { [name]: new Proxy(timers[name], { apply: startTimer }) };
  Object.assign(globalThis, watched);
  Object.assign(timers, watched);
}
syncBuiltinESMExports();
