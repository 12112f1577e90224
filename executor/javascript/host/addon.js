import { createRequire } from "node:module";

/** @type {import("./native.js").Native} */
export const native = createRequire(import.meta.url)("./sakia.node");

/** Fails the invocation, with no retry. */
export class Fatal extends Error {
  name = "Fatal";
}
