// Loads an app's JavaScript, and runs its attempts as the addon hands them out.
import { inspect } from "node:util";
import { Fatal, native } from "./addon.js";
import { Context } from "./context.js";
import { decode, encode } from "./msgpack.js";
import { Attempt } from "./objects.js";
import { tagOutput } from "./output.js";
import { WatchedFunction, owner, runAs, trackForGood } from "./owners.js";
import { RouteContext, isFromRoute, serveRequest, serveResponse, warmUp } from "./routes.js";
import { loadFunctions } from "./sources.js";
import { placeOfSyntaxError } from "./syntax.js";
import { ordinal } from "./text.js";
import { cancelTimers, countAttempt } from "./timers.js";

const [OK, FAILED, FATAL] = [0, 2, 3];
/** In milliseconds: how long attempts may wait for nothing but a later attempt. */
const IDLE_PATIENCE = 1000;
const OWN_FOLDER = new URL(".", import.meta.url).href;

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
 * @param {number} index
 * @param {Attempt} attempt
 * @param {number} number
 * @param {number} inputCount
 */
async function call(index, attempt, number, inputCount) {
  const setup = setups[index];
  const handler = functions[index]?.handler;
  if (!setup || !handler) throw new Fatal("the function is not in JavaScript");
  if (setup.servesRoutes && isFromRoute(inputCount)) {
    const ctx = new RouteContext(attempt, setup.name, number, inputCount);
    return inputCount === 2
      ? serveRequest(handler, ctx)
      : serveResponse(handler, ctx, setup.readsResponseBody);
  }
  const result = await handler(new Context(attempt, setup.name, number, inputCount));
  if (result === undefined) return;
  throw new Fatal(
    `it returned a value of the type ${typeof result}; outside a route, a function returns ` +
      "nothing, and answers with ctx.reply or ctx.send",
  );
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
  const mayWait = functions[index]?.mayWait ?? false;
  runAs(attempt, mayWait, () => call(index, attempt, number, inputCount)).then(
    () => {
      if (!attempt.isOpen) return;
      close(attempt);
      native.settle(slot, OK, "");
    },
    (error) => attempt.isOpen && fail(attempt, error),
  );
}

/** @param {number} slot */
function cancel(slot) {
  const attempt = slots[slot];
  hasRunDry = false;
  if (attempt.isOpen) runAs(attempt, true, () => attempt.abort());
}

/** @param {number} logsOutput */
function share(logsOutput) {
  trackForGood();
  if (logsOutput) tagOutput();
}

Object.assign(globalThis, { sakia: Object.freeze({ Fatal, ordinal, encode, decode }) });
process.on("uncaughtException", onUncaught);
process.on("unhandledRejection", onUncaught);
process.on("beforeExit", onDry);

const handlers = await loadFunctions(setups, describe);
const functions = handlers.map((handler) => handler && new WatchedFunction(handler));
if (setups.some((setup) => setup?.servesRoutes)) await warmUp();
isServing = true;
native.serve(run, cancel, share);
