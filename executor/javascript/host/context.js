import { Fatal } from "./addon.js";
import { encode } from "./msgpack.js";
import { SEND, SakiaBuffer, SakiaObject } from "./objects.js";
import { delayNanoseconds, keyBytes, keyText, nanoseconds } from "./text.js";

/**
 * @typedef {import("./text.js").Key} Key
 * @typedef {SakiaObject | SakiaBuffer | string | ArrayBuffer | ArrayBufferView} Payload
 * @typedef {{ key?: Key, group?: Key, event_time?: Date | number | null }} ReplyOptions
 * @typedef {ReplyOptions & { persist?: boolean, delay?: number }} SendOptions
 * @typedef {{ app?: string, reply_to?: string, key?: Key, group?: Key, on_failure?: string }} ChildOptions
 * @typedef {{ ttl?: number | null }} PutOptions
 */

const REPLY_OPTIONS = ["key", "group", "event_time"];
const SEND_OPTIONS = [...REPLY_OPTIONS, "persist", "delay"];
const CHILD_OPTIONS = ["app", "reply_to", "key", "group", "on_failure"];

/**
 * @param {object} options
 * @param {string[]} known
 */
export function checkOptions(options, known) {
  if (typeof options !== "object")
    throw new Fatal(`options are an object, such as { ${known[0]}: "a" }`);
  for (const name in options) {
    if (known.includes(name)) continue;
    throw new Fatal(`there is no option "${name}" here; there are: ${known.join(", ")}`);
  }
}

/**
 * @param {import("./objects.js").Attempt} attempt
 * @param {Payload} payload
 * @param {(bytes: number | string | ArrayBufferView, offset: number, size: number) => void} take
 */
function handOver(attempt, payload, take) {
  if (payload instanceof SakiaObject || payload instanceof SakiaBuffer) {
    payload[SEND](attempt, take);
  } else if (typeof payload === "string" || ArrayBuffer.isView(payload)) {
    take(payload, 0, 0);
  } else if (payload instanceof ArrayBuffer) {
    take(new Uint8Array(payload), 0, 0);
  } else {
    throw new Fatal(
      `a payload is a buffer, an object, a string or bytes, and this ${typeof payload} is none; ` +
        "send_value and reply_value take other values",
    );
  }
}

/** State that outlives requests, as one attempt sees it. */
class Collection {
  #attempt;
  #name;

  /**
   * @param {import("./objects.js").Attempt} attempt
   * @param {string} name
   */
  constructor(attempt, name) {
    this.#attempt = attempt;
    this.#name = keyBytes(name);
  }

  /** @param {Key} key */
  get(key) {
    const index = this.#attempt.calls.collectionGet(this.#name, keyBytes(key));
    return index === undefined ? null : new SakiaObject(this.#attempt, index);
  }

  /**
   * The rows whose keys start with `prefix`, in the order of their keys' bytes.
   * @param {Key} prefix
   * @param {{ after?: Key | null, limit?: number | null }} options
   */
  scan(prefix = "", options = {}) {
    checkOptions(options, ["after", "limit"]);
    const after = options.after ?? undefined;
    const limit = options.limit ?? undefined;
    if (limit !== undefined && !(Number.isSafeInteger(limit) && limit >= 0))
      throw new Fatal(`the limit of a scan is a whole number from 0 on, and not ${limit}`);
    const { calls } = this.#attempt;
    const first = calls.objectCount();
    const start = after === undefined ? undefined : keyBytes(after);
    calls.collectionScan(this.#name, keyBytes(prefix), start, limit);
    const length = calls.objectCount() - first;
    return Array.from({ length }, (_, at) => new SakiaObject(this.#attempt, first + at));
  }

  /**
   * @param {Key} key
   * @param {Payload} payload
   * @param {PutOptions} options A `ttl` is in milliseconds.
   */
  put(key, payload, options = {}) {
    checkOptions(options, ["ttl"]);
    const given = options.ttl ?? undefined;
    const ttl = given === undefined ? undefined : delayNanoseconds(given);
    handOver(this.#attempt, payload, (bytes, offset, size) =>
      this.#attempt.calls.collectionPut(bytes, offset, size, this.#name, keyBytes(key), ttl),
    );
  }

  /**
   * @param {Key} key
   * @param {unknown} value
   * @param {PutOptions} options
   */
  put_value(key, value, options = {}) {
    this.put(key, encode(value), options);
  }

  /** @param {Key} key */
  erase(key) {
    this.#attempt.calls.collectionPut(undefined, 0, 0, this.#name, keyBytes(key));
  }
}

/** A function's view of its attempt. What it sends, writes and replies takes effect when it ends. */
export class Context {
  #attempt;
  #name;
  #number;
  #inputCount;

  /**
   * @param {import("./objects.js").Attempt} attempt
   * @param {string} name
   * @param {number} number
   * @param {number} inputCount
   */
  constructor(attempt, name, number, inputCount) {
    this.#attempt = attempt;
    this.#name = name;
    this.#number = number;
    this.#inputCount = inputCount;
  }

  inputs() {
    return Array.from({ length: this.#inputCount }, (_, at) => new SakiaObject(this.#attempt, at));
  }

  input() {
    if (this.#inputCount === 0) throw new Fatal("it called input(), but was given no inputs");
    return new SakiaObject(this.#attempt, 0);
  }

  /**
   * The text in a file, as UTF-8 with no byte-order mark. It is unpacked if the file is compressed,
   * and an archive gives one text for each file in it, keyed ARCHIVE/PATH.
   * @param {SakiaObject} file
   */
  read_text(file) {
    if (!(file instanceof SakiaObject))
      throw new Fatal(`read_text() takes an object such as ctx.input(), and not a ${typeof file}`);
    const { calls } = this.#attempt;
    const first = calls.objectCount();
    let length = 0;
    file[SEND](this.#attempt, (index, offset, size) => {
      if (typeof index !== "number")
        throw new Fatal("it called read_text() with an object of another call");
      length = calls.readText(index, offset, size);
    });
    return Array.from({ length }, (_, at) => new SakiaObject(this.#attempt, first + at));
  }

  /** @param {string} name */
  param(name) {
    const value = this.#attempt.calls.param(keyBytes(name));
    return value === undefined ? null : keyText(value);
  }

  /**
   * @param {string} bucket
   * @param {Key} key
   */
  get(bucket, key) {
    return this.#found(this.#attempt.calls.get(keyBytes(bucket), keyBytes(key)));
  }

  /**
   * @param {string} bucket
   * @param {Key} key
   */
  load(bucket, key) {
    return this.#found(this.#attempt.calls.load(keyBytes(bucket), keyBytes(key)));
  }

  /** @param {string} name One that the function names in `reads` or `writes`. */
  collection(name) {
    return new Collection(this.#attempt, name);
  }

  /** @param {number} size */
  create(size) {
    return new SakiaBuffer(this.#attempt, size);
  }

  /**
   * @param {string} bucket
   * @param {Payload} payload
   * @param {SendOptions} options A `delay` is in milliseconds.
   */
  send(bucket, payload, options = {}) {
    checkOptions(options, SEND_OPTIONS);
    this.#record(keyBytes(bucket), payload, options);
  }

  /**
   * @param {string} bucket
   * @param {unknown} value
   * @param {SendOptions} options
   */
  send_value(bucket, value, options = {}) {
    this.send(bucket, encode(value), options);
  }

  /**
   * Tells the bucket's event-time triggers that an event of that time has been seen, and gives them
   * no object. So their watermarks move on while a filter lets nothing through.
   *
   * @param {string} bucket
   * @param {SendOptions["event_time"]} time
   */
  advance(bucket, time) {
    this.send(bucket, "", { key: ":sakia:advance", event_time: time });
  }

  /**
   * @param {Payload} payload
   * @param {ReplyOptions} options
   */
  reply(payload, options = {}) {
    checkOptions(options, REPLY_OPTIONS);
    this.#record(undefined, payload, options);
  }

  /**
   * @param {unknown} value
   * @param {ReplyOptions} options
   */
  reply_value(value, options = {}) {
    this.reply(encode(value), options);
  }

  /**
   * Starts a child request at the function `entry` when this attempt commits. It does not wait.
   * @param {string} entry
   * @param {Payload} payload
   * @param {ChildOptions} options
   */
  call(entry, payload, options = {}) {
    checkOptions(options, CHILD_OPTIONS);
    handOver(this.#attempt, payload, (bytes, offset, size) =>
      this.#attempt.calls.call(
        bytes,
        offset,
        size,
        keyBytes(options.key ?? ""),
        keyBytes(options.group ?? ""),
        keyBytes(entry),
        keyBytes(options.app ?? ""),
        keyBytes(options.reply_to ?? ""),
        keyBytes(options.on_failure ?? ""),
      ),
    );
  }

  /**
   * @param {string} entry
   * @param {unknown} value
   * @param {ChildOptions} options
   */
  call_value(entry, value, options = {}) {
    this.call(entry, encode(value), options);
  }

  /**
   * Gives those who follow the request a partial result, at once. It is no part of the result.
   * @param {Payload} payload
   */
  publish(payload) {
    handOver(this.#attempt, payload, (bytes, offset, size) =>
      this.#attempt.calls.publish(bytes, offset, size),
    );
  }

  /**
   * @param {string} bucket
   * @param {number | Iterable<Key>} what
   * @param {{ group?: Key }} options
   */
  expect(bucket, what, options = {}) {
    checkOptions(options, ["group"]);
    const isCount = typeof what === "number";
    if (
      isCount
        ? !Number.isSafeInteger(what) || what < 0
        : !(typeof what === "object" && Symbol.iterator in what)
    ) {
      throw new Fatal("expect() takes a count from 0 or a list of keys");
    }
    const group = options.group === undefined ? undefined : keyBytes(options.group);
    const expected = isCount ? what : [...what].map(keyBytes);
    this.#attempt.calls.expect(keyBytes(bucket), expected, group);
  }

  attempt() {
    return this.#number;
  }

  request_id() {
    return this.#attempt.calls.requestId();
  }

  invocation_id() {
    return this.#attempt.calls.invocationId();
  }

  function_name() {
    return this.#name;
  }

  cancelled() {
    return !this.#attempt.isOpen || this.#attempt.calls.cancelled() !== 0;
  }

  /** Aborts when the attempt times out or no longer matters. */
  get signal() {
    return this.#attempt.signal;
  }

  /** @param {number | undefined} index */
  #found(index) {
    return index === undefined ? null : new SakiaObject(this.#attempt, index);
  }

  /**
   * @param {Key | undefined} bucket
   * @param {Payload} payload
   * @param {SendOptions} options
   */
  #record(bucket, payload, { key = "", group = "", event_time = null, persist, delay = 0 }) {
    handOver(this.#attempt, payload, (bytes, offset, size) =>
      this.#attempt.calls.send(
        bytes,
        offset,
        size,
        keyBytes(key),
        keyBytes(group),
        event_time === null ? undefined : nanoseconds(event_time),
        bucket,
        persist ? 1 : 0,
        delayNanoseconds(delay),
      ),
    );
  }
}
