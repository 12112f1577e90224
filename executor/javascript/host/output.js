// Marks what attempts print side by side, so that a server logs each line under its own request.
import { native } from "./addon.js";
import { owner } from "./owners.js";

/** @param {NodeJS.WriteStream} stream */
function tagStream(stream) {
  const plain = stream.write;
  /**
   * @param {string | Uint8Array} chunk
   * @param {any[]} rest An encoding and a callback, either of which may be missing.
   */
  stream.write = (chunk, ...rest) => {
    const attempt = owner();
    const isText = typeof chunk === "string";
    if (!attempt || !(isText || chunk instanceof Uint8Array))
      return Reflect.apply(plain, stream, [chunk, ...rest]);
    const isEncoded = isText && typeof rest[0] === "string" && Buffer.isEncoding(rest[0]);
    const bytes = isEncoded ? Buffer.from(chunk, rest[0]) : chunk;
    native.print(bytes, attempt.isOpen ? attempt.slot : undefined);
    if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1));
    return true;
  };
}

export function tagOutput() {
  tagStream(process.stdout);
  tagStream(process.stderr);
}
