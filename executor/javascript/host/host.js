// Loads an app's JavaScript, and runs its attempts as the addon hands them out.
import { inspect } from "node:util";
import { Fatal, native } from "./addon.js";
import { Context } from "./context.js";
import { decode, encode } from "./msgpack.js";
import { Attempt } from "./objects.js";
import { tagOutput } from "./output.js";
import { owner, runAs } from "./owners.js";
import { RouteContext, isFromRoute, serveRequest, serveResponse, warmUp } from "./routes.js";
import { loadFunctions } from "./sources.js";
import { placeOfSyntaxError } from "./syntax.js";
import { ordinal } from "./text.js";
import { cancelTimers, countAttempt } from "./timers.js";

const [OK, FAILED, FATAL] = [0, 2, 3];
/** In milliseconds: how long attempts may wait for nothing but a later attempt. */
const IDLE_PATIENCE = 1000;
const OWN_FOLDER = new URL(".", import.meta.url).href;
/** Spares a function that returns at once a promise of its own. */
const RETURNED = Promise.resolve();

/** @type {(import("./native.js").FunctionSetup | null)[]} */
const setups = JSON.parse(native.prepare(Fatal));
/** @type {Attempt[]} The latest in each slot. */
const slots = [];
let isServing = false;
/** Whether no attempt has begun or been cancelled since the loop last ran dry. */
let hasRunDry = false;

/**
 * The gist comes first, since a long cause is cut.
 * @param {unknown} error
 */
function describe(error) {
  if (!(error instanceof Error)) return `it threw ${inspect(error)}`;
  const gist = error instanceof Fatal ? error.message : String(error);
  const frames = String(error.stack)
    .split("\n")
    .filter(
      (line) => /^\s+at /.test(line) && !line.includes(OWN_FOLDER) && !/[( ]node:/.test(line),
    );
  const cause = error.cause instanceof Error ? [`caused by ${error.cause}`] : [];
  return [gist, ...frames, ...cause].join("\n") + placeOfSyntaxError(error);
}

/** @param {Attempt} attempt */
function close(attempt) {
  attempt.close();
  cancelTimers(attempt);
}

/**
 * Returns false if it is too late for that.
 * @param {Attempt} attempt
 * @param {unknown} error
 */
function fail(attempt, error) {
  if (slots[attempt.slot] !== attempt) return false;
  if (attempt.isOpen) close(attempt);
  return native.settle(attempt.slot, error instanceof Fatal ? FATAL : FAILED, describe(error)) > 0;
}

/** @param {unknown} error */
function onUncaught(error) {
  if (!isServing) native.refuse(`cannot load the code: ${describe(error)}`);
  const attempt = owner();
  // Its function may still be waiting.
  if (attempt && fail(attempt, error)) attempt.abort();
  else console.error(`sakia: an error outside any attempt: ${describe(error)}`);
}

/** Nothing is left that could wake the attempts, but for a later one or their signals. */
function onDry() {
  const error = new Error("it waits for a promise that nothing can settle");
  if (!isServing) onUncaught(error);
  for (const attempt of hasRunDry ? slots : []) {
    if (attempt?.isOpen && (attempt.controller?.signal.aborted ?? true)) fail(attempt, error);
  }
  hasRunDry = true;
  setTimeout(() => {}, IDLE_PATIENCE);
}

/**
 * Gives what the function returns, which may be a promise.
 * @param {number} index
 * @param {Attempt} attempt
 * @param {number} number
 * @param {number} inputCount
 */
function call(index, attempt, number, inputCount) {
  const setup = setups[index];
  const handler = handlers[index];
  if (!setup || !handler) throw new Fatal("the function is not in JavaScript");
  if (setup.servesRoutes && isFromRoute(inputCount)) {
    const ctx = new RouteContext(attempt, setup.name, number, inputCount);
    return inputCount === 2
      ? serveRequest(handler, ctx)
      : serveResponse(handler, ctx, setup.readsResponseBody);
  }
  return handler(new Context(attempt, setup.name, number, inputCount));
}

/**
 * @param {Attempt} attempt
 * @param {unknown} result
 */
function finish(attempt, result) {
  if (!attempt.isOpen) return;
  if (result === undefined) {
    close(attempt);
    native.settle(attempt.slot, OK, "");
    return;
  }
  const cause =
    `it returned a value of the type ${typeof result}; outside a route, a function returns ` +
    "nothing, and answers with ctx.reply or ctx.send";
  fail(attempt, new Fatal(cause));
}

/**
 * @param {number} slot
 * @param {number} index
 * @param {number} number
 * @param {number} inputCount
 * @param {number} wasRestored Not 0 if the executor has gone back to its working folder.
 */
function run(slot, index, number, inputCount, wasRestored) {
  if (wasRestored) process.chdir("."); // Or `process.cwd` would give the folder that it remembers.
  const attempt = (slots[slot] = new Attempt(slot));
  countAttempt();
  hasRunDry = false;
  const outcome = runAs(attempt, () => {
    try {
      const result = call(index, attempt, number, inputCount);
      return result === undefined ? RETURNED : Promise.resolve(result);
    } catch (error) {
      return Promise.reject(error);
    }
  });
  outcome.then(
    (result) => finish(attempt, result),
    (error) => attempt.isOpen && fail(attempt, error),
  );
}

/** @param {number} slot */
function cancel(slot) {
  const attempt = slots[slot];
  hasRunDry = false;
  if (attempt.isOpen) runAs(attempt, () => attempt.abort());
}

/** @param {number} logsOutput */
function share(logsOutput) {
  if (logsOutput) tagOutput();
}

Object.assign(globalThis, { sakia: Object.freeze({ Fatal, ordinal, encode, decode }) });
process.on("uncaughtException", onUncaught);
process.on("unhandledRejection", onUncaught);
process.on("beforeExit", onDry);

const handlers = await loadFunctions(setups, describe);
if (setups.some((setup) => setup?.servesRoutes)) await warmUp();
isServing = true;
native.serve(run, cancel, share);
