// Objects and buffers, and the attempt that they belong to.
import { Fatal, native } from "./addon.js";
import { decode } from "./msgpack.js";
import { keyText } from "./text.js";

/** Fewer bytes are cheaper to copy than to map. */
const LEAST_MAPPED = 64 * 1024;

/** @type {Attempt | undefined} The one whose calls the addon makes. */
let selected;

/** Keeps what a function has held on to from reaching the objects of another attempt. */
export class Attempt {
  isOpen = true;
  /** @type {ArrayBuffer[]} */
  views = [];
  /** @type {import("./timers.js").NotedTimers | undefined} */
  timers;
  /** @type {AbortController | undefined} Made when it is first needed, since that is slow. */
  controller;

  /** @param {number} slot The addon has just selected it. */
  constructor(slot) {
    this.slot = slot;
    selected = this;
  }

  get calls() {
    if (!this.isOpen) {
      throw new Fatal(
        "the function has returned, so its ctx and objects are gone; await what uses them",
      );
    }
    if (selected !== this) native.select((selected = this).slot);
    return native;
  }

  get signal() {
    return (this.controller ??= new AbortController()).signal;
  }

  abort() {
    (this.controller ??= new AbortController()).abort();
  }

  /** @param {ArrayBuffer} view */
  lend(view) {
    this.views.push(view);
    return new Uint8Array(view);
  }

  close() {
    this.isOpen = false;
    for (const view of this.views) native.detach(view);
  }
}

/**
 * @param {string} call
 * @param {number} count
 * @param {number} most
 */
function checkCount(call, count, most) {
  if (Number.isInteger(count) && count >= 0 && count <= most) return;
  throw new Fatal(`${call} needs a whole number from 0 to ${most}, and was given ${count}`);
}

/** The method by which an object or a buffer hands its bytes to `native.send`. */
export const SEND = Symbol("send");
/** @typedef {(payload: number | Uint8Array, offset: number, size: number) => void} Sender */

/** A read-only object, valid until the function returns. */
export class SakiaObject {
  #attempt;
  #index;
  #offset;
  #size;

  /**
   * @param {Attempt} attempt
   * @param {number} index
   */
  constructor(attempt, index, offset = 0, size = attempt.calls.size(index)) {
    this.#attempt = attempt;
    this.#index = index;
    this.#offset = offset;
    this.#size = size;
  }

  key() {
    return keyText(this.#attempt.calls.key(this.#index));
  }

  group() {
    return keyText(this.#attempt.calls.group(this.#index));
  }

  event_time() {
    const time = this.#attempt.calls.eventTime(this.#index);
    return time === undefined ? null : new Date(Number(time / 1_000_000n));
  }

  size() {
    return this.#size;
  }

  /** Writing to it changes nothing but this array. */
  bytes() {
    const { calls } = this.#attempt;
    return this.#size < LEAST_MAPPED
      ? new Uint8Array(calls.copy(this.#index, this.#offset, this.#size))
      : this.#attempt.lend(calls.mapPrivate(this.#index, this.#offset, this.#size));
  }

  text() {
    return this.#attempt.calls.text(this.#index, this.#offset, this.#size);
  }

  /** The bytes decoded as msgpack. */
  as() {
    return decode(this.bytes());
  }

  value() {
    return this.as();
  }

  /**
   * Part of the same bytes, with no copy.
   * @param {number} offset
   * @param {number} size
   */
  slice(offset, size) {
    checkCount("the offset of slice()", offset, this.#size);
    checkCount("the size of slice()", size, this.#size - offset);
    return new SakiaObject(this.#attempt, this.#index, this.#offset + offset, size);
  }

  /**
   * @param {Attempt} sender Another attempt's numbers mean nothing to it, so it gets a copy.
   * @param {Sender} send
   */
  [SEND](sender, send) {
    if (sender === this.#attempt) send(this.#index, this.#offset, this.#size);
    else send(this.bytes(), 0, 0);
  }
}

/** Writable bytes, with unspecified contents at first. It can be sent once. */
export class SakiaBuffer {
  #attempt;
  /** @type {number | undefined} Of one that is in the store. */
  #index;
  /** @type {Uint8Array | undefined} */
  #bytes;

  /**
   * @param {Attempt} attempt
   * @param {number} size
   */
  constructor(attempt, size) {
    checkCount("create()", size, Number.MAX_SAFE_INTEGER);
    this.#attempt = attempt;
    if (size < LEAST_MAPPED) {
      this.#bytes = new Uint8Array(size);
    } else {
      this.#index = attempt.calls.create(size);
      this.#bytes = attempt.lend(attempt.calls.mapShared(this.#index, 0, size));
    }
  }

  bytes() {
    if (this.#attempt.calls && this.#bytes) return this.#bytes;
    throw new Fatal("the buffer has been sent");
  }

  size() {
    return this.bytes().length;
  }

  /** @param {number} size */
  shrink(size) {
    checkCount("shrink()", size, this.size());
    this.#bytes = this.bytes().subarray(0, size);
  }

  /**
   * @param {Attempt} sender
   * @param {Sender} send
   */
  [SEND](sender, send) {
    const bytes = this.bytes();
    this.#bytes = undefined;
    send(sender === this.#attempt ? (this.#index ?? bytes) : bytes, 0, bytes.length);
    if (this.#index === undefined) return;
    this.#attempt.calls.unmap(this.#index);
    native.detach(bytes.buffer);
  }
}
