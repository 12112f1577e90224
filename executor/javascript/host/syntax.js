// Finds where in the app's code a syntax error is.
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";

/**
 * A module that does not parse gives the same error at each import, and its place only once.
 * @type {WeakMap<SyntaxError, string>}
 */
const places = new WeakMap();

/**
 * Lines to add to a message: the file and the line, that line's text, and a mark. Empty if unknown.
 * @param {unknown} error
 */
export function placeOfSyntaxError(error) {
  if (!(error instanceof SyntaxError)) return "";
  if (!places.has(error)) places.set(error, findPlace(error));
  return places.get(error);
}

/** @param {SyntaxError} error */
function findPlace(error) {
  const { stack } = error;
  try {
    // Node.js keeps the place in a module to itself, until the error passes through a script.
    runInNewContext("throw error", { error }, "sakia:syntax");
  } catch {
    // It is the same error.
  }
  const place = /^((?:file:)?\/.*)(:\d+\n.*\n.*)/.exec(String(error.stack));
  Reflect.set(error, "stack", stack);
  if (!place) return "";
  return `\n${place[1].startsWith("/") ? place[1] : fileURLToPath(place[1])}${place[2]}`;
}
