// Makes an older Node.js take the app's own .js files for modules if they look like one.
import { readFile } from "node:fs/promises";

/** @type {import("node:module").LoadHook} */
export async function load(url, context, nextLoad) {
  if (context.format === "commonjs" && url.endsWith(".js") && !url.includes("/node_modules/")) {
    const source = await readFile(new URL(url), "utf8");
    if (/^\s*(export\s|import[\s{*"'])/m.test(source))
      return { format: "module", source, shortCircuit: true };
  }
  return nextLoad(url, context);
}
