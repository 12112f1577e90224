// Calls to the server that serves this page.

const TOKEN = "sakia-token";
const PATIENCE_MS = 10_000;
/** The `Date` header counts whole seconds, so a smaller difference of clocks is noise. */
const LEAST_SKEW_MS = 2000;

let skew = 0;

/** The server has refused a call, or with status 0 has not answered. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

/** Milliseconds since 1970 on the server's clock. */
export const serverNow = () => Date.now() + skew;

/**
 * A query with the values that are set, and its "?".
 * @param {Record<string, string | number | null>} values
 */
export function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    value ? [`${name}=${encodeURIComponent(value)}`] : [],
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

function authorization() {
  try {
    return new Headers({ Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` });
  } catch {
    throw new ApiError(401, "No token has such characters.");
  }
}

/**
 * Gives the answer's JSON. Throws `ApiError`.
 * @param {string} method
 * @param {string[]} path The segments after /v1.
 * @param {Record<string, string | number | null>} query
 * @returns {Promise<any>}
 */
export async function call(method, path, query = {}) {
  const url = `v1/${path.map(encodeURIComponent).join("/")}${queryOf(query)}`;
  const headers = authorization();
  let response, body;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(url, { method, headers, signal, cache: "no-store" });
    body = await response.json();
  } catch {
    throw new ApiError(0, "The server does not answer.");
  }
  const ahead = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skew = Math.abs(ahead) > LEAST_SKEW_MS ? ahead : 0;
  if (!response.ok) throw new ApiError(response.status, body.detail ?? response.statusText);
  return body;
}
