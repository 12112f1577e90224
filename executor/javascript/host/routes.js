// Calls a route's function with a standard Request, and turns what it gives into replies.
// docs/edge.md has their format.
import { Fatal, native } from "./addon.js";
import { Context, checkOptions } from "./context.js";
import { keyBytes } from "./text.js";

/** @typedef {(...given: unknown[]) => unknown} Handler */

const STATUSES_WITH_NO_BODY = [204, 205, 304];

/** @param {string} binary */
function field(binary) {
  const size = binary.length;
  return (
    String.fromCharCode(size & 255, (size >> 8) & 255, (size >> 16) & 255, size >>> 24) + binary
  );
}

/**
 * @param {string[]} first
 * @param {Iterable<[string, string]>} pairs
 */
function pack(first, pairs) {
  let fields = first.map(field).join("");
  for (const [name, value] of pairs) fields += field(name) + field(value);
  return Buffer.from(fields, "latin1");
}

/**
 * The first `count` fields of an input, and the pairs that follow them.
 * @param {number} input
 * @param {number} count
 */
function unpack(input, count) {
  const head = native.binary(input, 0, native.size(input));
  let at = 0;
  const next = () => {
    let size = 0;
    for (let shift = 0; shift < 32; shift += 8) size |= head.charCodeAt(at++) << shift;
    return head.slice(at, (at += size >>> 0));
  };
  const first = Array.from({ length: count }, next);
  /** @type {[string, string][]} */
  const headers = [];
  while (at < head.length) headers.push([next(), next()]);
  return { first, headers };
}

/** @param {import("./text.js").Key} key */
function binary(key) {
  return Buffer.from(keyBytes(key)).toString("latin1");
}

export class RouteContext extends Context {
  /**
   * Starts a durable request of this app, which is stored before the visitor is answered.
   * @param {string} entry
   * @param {string | Uint8Array} input
   * @param {{ idempotency_key?: string, params?: Record<string, string> }} options
   */
  start(entry, input = "", options = {}) {
    checkOptions(options, ["idempotency_key", "params"]);
    /** @type {[string, string][]} */
    const params = Object.entries(options.params ?? {}).map(([name, value]) => [
      binary(name),
      binary(value),
    ]);
    const first = [entry, input, options.idempotency_key ?? ""].map(binary);
    this.reply(pack(first, params), { key: ":start" });
  }
}

/** Passing the signal to the constructor would cost each visit more than the rest of it does. */
const makeRequestClass = () =>
  class Request extends globalThis.Request {
    #ctx;

    /**
     * @param {string} url
     * @param {RequestInit} options
     * @param {RouteContext} [ctx]
     */
    constructor(url, options, ctx) {
      super(url, options);
      this.#ctx = ctx;
    }

    // @ts-expect-error: Node.js has a getter too, where its types have a field.
    get signal() {
      // The base class asks before the field exists.
      return #ctx in this && this.#ctx
        ? this.#ctx.signal
        : Reflect.get(globalThis.Request.prototype, "signal", this);
    }
  };
/** @type {ReturnType<typeof makeRequestClass>} Made by `warmUp`, since Request is slow to load. */
let VisitRequest;

/** @param {number} inputCount */
export function isFromRoute(inputCount) {
  return inputCount >= 2 && native.key(1) === ":request";
}

/**
 * @param {ReturnType<typeof unpack>} head
 * @param {boolean} withBody
 * @param {RouteContext} ctx
 */
function readRequest({ first: [method, url], headers }, withBody, ctx) {
  const size = withBody && method !== "GET" && method !== "HEAD" ? native.size(0) : 0;
  const body = size > 0 ? native.copy(0, 0, size) : null;
  return new VisitRequest(url, { method, headers, body }, ctx);
}

/**
 * Answers a request that no standard Request can hold. That is the visitor's fault.
 * @param {RouteContext} ctx
 * @param {string} method
 */
function refuseRequest(ctx, method) {
  const isMethods = method === "TRACE" || method === "TRACK";
  /** @type {[string, string][]} */
  const headers = [["content-type", "text/plain; charset=utf-8"]];
  if (isMethods) headers.push(["allow", "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"]);
  ctx.reply(pack([isMethods ? "405" : "400"], headers), { key: ":response" });
  ctx.reply(isMethods ? "405 Method Not Allowed\n" : "400 Bad Request\n");
}

/**
 * It may be wrong about a repeated header, and then says that they differ.
 * @param {Headers} headers
 * @param {[string, string][]} pairs
 */
function areUnchanged(headers, pairs) {
  return (
    pairs.every(([name, value]) => headers.get(name) === value) &&
    [...headers.keys()].length === pairs.length
  );
}

/**
 * Where a rewrite leads. On the same site it is a path, since URL may spell the host in another way.
 * @param {Request} rewritten
 * @param {Request} request
 */
function targetOf(rewritten, request) {
  const site = request.url.slice(0, request.url.indexOf("/", "https://".length) + 1);
  return rewritten.url.startsWith(site) ? rewritten.url.slice(site.length - 1) : rewritten.url;
}

/** Stands for a body that streams past the function. */
function absentBody() {
  const reason = 'the origin\'s body is not here; give the route "response_body = true"';
  return new ReadableStream(
    { pull: (stream) => stream.error(new Fatal(reason)) },
    { highWaterMark: 0 },
  );
}

/** @type {symbol | undefined} Where Node.js keeps what a body was made from, if that is in reach. */
let stateKey;

/**
 * Gives a promise if it has to read a stream. That takes many more, so text is taken as it was given.
 * @param {RouteContext} ctx
 * @param {Request | Response} message
 */
function replyBody(ctx, message) {
  if (message.bodyUsed)
    throw new Fatal("the body of what it returned has been read; return a clone()");
  const source = stateKey && Reflect.get(message, stateKey)?.body?.source;
  if (typeof source === "string") return ctx.reply(source);
  return message.body ? replyStream(ctx, message.body) : undefined;
}

/**
 * @param {RouteContext} ctx
 * @param {ReadableStream<Uint8Array>} body
 */
async function replyStream(ctx, body) {
  const reader = body.getReader();
  for (let part = await reader.read(); !part.done; part = await reader.read())
    ctx.reply(part.value);
}

/**
 * @param {RouteContext} ctx
 * @param {Response} response
 */
function replyHead(ctx, response) {
  ctx.reply(pack([String(response.status)], response.headers), { key: ":response" });
}

/** @param {unknown} result */
function wrongResult(result) {
  return new Fatal(
    `it returned a value of the type ${typeof result}, and a route needs a Response`,
  );
}

/**
 * @param {Handler} handler
 * @param {RouteContext} ctx
 */
export async function serveRequest(handler, ctx) {
  const head = unpack(1, 2);
  let request;
  try {
    request = readRequest(head, true, ctx);
  } catch (error) {
    if (error instanceof TypeError) return refuseRequest(ctx, head.first[0]);
    throw error;
  }
  const result = await handler(request, ctx);
  if (result instanceof Response) {
    replyHead(ctx, result);
    await replyBody(ctx, result);
  } else if (result instanceof Request) {
    ctx.reply(pack([result.method, targetOf(result, request)], result.headers), { key: ":next" });
    if (result === request) return;
    ctx.reply("", { key: ":body" });
    await replyBody(ctx, result);
  } else if (result === undefined || result === null) {
    const isAsItCame = areUnchanged(request.headers, head.headers);
    ctx.reply(isAsItCame ? "" : pack(head.first, request.headers), { key: ":next" });
  } else {
    throw wrongResult(result);
  }
}

/**
 * For `on_response`.
 * @param {Handler} handler
 * @param {RouteContext} ctx
 * @param {boolean} hasBody
 */
export async function serveResponse(handler, ctx, hasBody) {
  const { first, headers } = unpack(2, 1);
  const status = Number(first[0]);
  let body = null;
  if (!STATUSES_WITH_NO_BODY.includes(status)) {
    body = hasBody ? native.copy(0, 0, native.size(0)) : absentBody();
  }
  const response = new Response(body, { status, headers });
  const result = (await handler(response, readRequest(unpack(1, 2), false, ctx), ctx)) ?? response;
  if (!(result instanceof Response)) throw wrongResult(result);
  replyHead(ctx, result);
  if (result === response || (result.body && result.body === body)) return;
  ctx.reply("", { key: ":body" });
  await replyBody(ctx, result);
}

/** Node.js loads these classes on their first use, which would fall to the first visitor. */
export async function warmUp() {
  VisitRequest = makeRequestClass();
  const request = new VisitRequest("http://localhost/", {
    method: "POST",
    headers: [["a", "b"]],
    body: ".",
  });
  const response = new Response(await request.text(), { headers: request.headers });
  pack([new URL(request.url).pathname], response.headers);
  stateKey = Object.getOwnPropertySymbols(response).find(
    (key) => Reflect.get(response, key)?.body?.source === ".",
  );
  await response.body?.getReader().read();
}
