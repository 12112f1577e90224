// Loads an app's JavaScript, and runs its attempts as the addon hands them out.
import { inspect } from "node:util";
import { Fatal, native } from "./addon.js";
import { Context } from "./context.js";
import { decode, encode } from "./msgpack.js";
import { Attempt } from "./objects.js";
import { RouteContext, isFromRoute, serveRequest, serveResponse, warmUp } from "./routes.js";
import { loadFunctions } from "./sources.js";
import { placeOfSyntaxError } from "./syntax.js";
import { ordinal } from "./text.js";
import { cancelTimers, finishLoading, withTimers } from "./timers.js";

const [OK, FAILED, FATAL] = [0, 2, 3];
const OWN_FOLDER = new URL(".", import.meta.url).href;

/** @type {(import("./native.js").FunctionSetup | null)[]} */
const setups = JSON.parse(native.prepare(Fatal));
/** @type {Attempt | undefined} */
let latest;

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

/** @param {unknown} error */
function failLatest(error) {
  if (!latest) native.refuse(`cannot load the code: ${describe(error)}`);
  latest.close();
  cancelTimers();
  if (native.settle(error instanceof Fatal ? FATAL : FAILED, describe(error))) return;
  console.error(`sakia: an error outside any attempt: ${describe(error)}`);
}

/**
 * @param {number} index
 * @param {Attempt} attempt
 * @param {number} number
 * @param {number} inputCount
 */
async function call(index, attempt, number, inputCount) {
  const setup = setups[index];
  const handler = handlers[index];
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
 * @param {number} index
 * @param {number} number
 * @param {number} inputCount
 * @param {number} wasRestored Not 0 if the executor has gone back to its working folder.
 */
function run(index, number, inputCount, wasRestored) {
  if (wasRestored) process.chdir("."); // Or `process.cwd` would give the folder that it remembers.
  const attempt = (latest = new Attempt());
  withTimers(attempt, () => call(index, attempt, number, inputCount)).then(
    () => {
      if (!attempt.isOpen) return;
      attempt.close();
      cancelTimers();
      native.settle(OK, "");
    },
    (error) => attempt.isOpen && failLatest(error),
  );
}

Object.assign(globalThis, { sakia: Object.freeze({ Fatal, ordinal, encode, decode }) });
process.on("uncaughtException", failLatest);
process.on("unhandledRejection", failLatest);
process.on("beforeExit", () =>
  failLatest(new Error("it waits for a promise that nothing can settle")),
);

const handlers = await loadFunctions(setups, describe);
if (setups.some((setup) => setup?.servesRoutes)) await warmUp();
finishLoading();
native.serve(run);
