// fetch decodes a compressed body and leaves the headers that describe the compressed bytes. A
// route that copies them into its own response would send them with the wrong body.

const DECODED = ["gzip", "x-gzip", "deflate", "br"];

/** @param {Response} response */
function withTrueHeaders(response) {
  const codings = response.headers.get("content-encoding")?.toLowerCase().split(",");
  if (!codings?.every((coding) => DECODED.includes(coding.trim()))) return response;
  // Those of a fetched response cannot be changed.
  const headers = new Headers(response.headers);
  headers.delete("content-encoding");
  headers.delete("content-length");
  return Object.defineProperties(response, {
    headers: { value: headers },
    clone: { value: () => withTrueHeaders(Response.prototype.clone.call(response)) },
  });
}

/** Makes the global fetch leave those headers out. */
export function wrapFetch() {
  const plain = globalThis.fetch;
  globalThis.fetch = async (input, options) => withTrueHeaders(await plain(input, options));
}
