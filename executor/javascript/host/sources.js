// Imports an app's sources, and finds its functions in them.
import * as modules from "node:module";
import { pathToFileURL } from "node:url";
import { native } from "./addon.js";
import { wrapFetch } from "./fetch.js";

/** @typedef {import("./native.js").FunctionSetup} FunctionSetup */

/**
 * Before 20.19, Node.js takes a .js file for CommonJS unless a package.json says otherwise. A hook
 * costs a thread, so it is used only there.
 * @param {string[]} sources
 */
function preferModules(sources) {
  if (process.features.require_module || !sources.some((source) => source.endsWith(".js"))) return;
  modules.register?.("./module_hook.js", import.meta.url);
}

/**
 * @param {FunctionSetup} setup
 * @param {Record<string, any>[]} exported Of each of its sources.
 * @returns {import("./routes.js").Handler}
 */
function findFunction({ symbol, origin }, exported) {
  // What CommonJS exports may show only as its default.
  const found = new Set(exported.map((one) => one[symbol] ?? one.default?.[symbol]));
  const [first, second] = [...found].filter((value) => typeof value === "function");
  const name = JSON.stringify(symbol);
  if (second) {
    native.refuse(
      `${origin}the code defines the function ${name} twice; rename one, or give the function its own source`,
    );
  }
  if (first) return first;
  const hint = native.suggest(symbol, exported.flatMap(Object.keys));
  native.refuse(
    `${origin}the code has no function ${name} (write "export function ${symbol}")${hint}`,
  );
}

/**
 * @param {(FunctionSetup | null)[]} setups
 * @param {(error: unknown) => string} describe
 */
export async function loadFunctions(setups, describe) {
  const sources = [...new Set(setups.flatMap((setup) => setup?.sources ?? []))];
  preferModules(sources);
  if (setups.some((setup) => setup?.servesRoutes)) wrapFetch();
  const exported = new Map();
  for (const source of sources) {
    try {
      exported.set(source, await import(pathToFileURL(source).href));
    } catch (error) {
      native.refuse(`cannot import ${source}: ${describe(error)}`);
    }
  }
  return setups.map(
    (setup) =>
      setup &&
      findFunction(
        setup,
        setup.sources.map((source) => exported.get(source)),
      ),
  );
}
