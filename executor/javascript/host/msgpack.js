// Values as msgpack. The host loads no package, so that it works wherever Node.js does.

const MOST_DEPTH = 500;
const TIMESTAMP = -1;

class Writer {
  bytes = Buffer.allocUnsafe(256);
  size = 0;

  /**
   * Gives the offset of so many more bytes.
   * @param {number} size
   */
  extend(size) {
    const at = this.size;
    this.size += size;
    if (this.size > this.bytes.length) {
      this.bytes = Buffer.concat([this.bytes.subarray(0, at)], Math.max(this.size, 2 * at));
    }
    return at;
  }

  /**
   * Writes a type's byte, and gives the offset of the bytes that follow it.
   * @param {number} type
   * @param {number} size
   */
  mark(type, size = 0) {
    const at = this.extend(1 + size);
    this.bytes[at] = type;
    return at + 1;
  }

  /**
   * @param {number} length
   * @param {number} wide The type with 16 bits of length. That with 32 follows it.
   * @param {number} short The type that holds lengths below `shortEnd` itself.
   * @param {number} shortEnd
   */
  head(length, wide, short = 0, shortEnd = 0) {
    if (length < shortEnd) return void this.mark(short + length);
    // Only strings and bytes have a type with 8 bits.
    const size = length < 0x100 && shortEnd !== 16 ? 1 : length < 0x10000 ? 2 : 4;
    const at = this.mark(wide + Math.log2(size) - 1, size);
    this.bytes.writeUIntBE(length, at, size);
  }

  /** @param {number | bigint} value */
  integer(value) {
    if (value >= -32 && value < 128) return void this.mark(Number(value) & 0xff);
    const isSigned = value < 0;
    const fits = (/** @type {number} */ size) =>
      isSigned ? value >= -(2 ** (8 * size - 1)) : value < 2 ** (8 * size);
    const size = [1, 2, 4].find(fits) ?? 8;
    const at = this.mark((isSigned ? 0xd0 : 0xcc) + Math.log2(size), size);
    if (size === 8)
      this.bytes[isSigned ? "writeBigInt64BE" : "writeBigUInt64BE"](BigInt(value), at);
    else this.bytes[isSigned ? "writeIntBE" : "writeUIntBE"](Number(value), at, size);
  }

  /** @param {Date} date */
  date(date) {
    const seconds = Math.floor(date.getTime() / 1000);
    const at = this.mark(0xc7, 14);
    this.bytes.set([12, TIMESTAMP], at);
    this.bytes.writeUInt32BE((date.getTime() - seconds * 1000) * 1e6, at + 2);
    this.bytes.writeBigInt64BE(BigInt(seconds), at + 6);
  }

  /**
   * @param {any} value
   * @param {number} depth
   */
  value(value, depth) {
    if (depth > MOST_DEPTH) throw new TypeError("the value is nested too deeply, or holds itself");
    if (value === null || value === undefined) {
      this.mark(0xc0);
    } else if (typeof value === "boolean") {
      this.mark(value ? 0xc3 : 0xc2);
    } else if (
      typeof value === "bigint" ||
      (Number.isSafeInteger(value) && !Object.is(value, -0))
    ) {
      this.integer(value);
    } else if (typeof value === "number") {
      const at = this.mark(0xcb, 8);
      this.bytes.writeDoubleBE(value, at);
    } else if (typeof value === "string" || value instanceof Uint8Array) {
      const isText = typeof value === "string";
      const bytes = isText ? Buffer.from(value) : value;
      this.head(bytes.length, isText ? 0xda : 0xc5, 0xa0, isText ? 32 : 0);
      const at = this.extend(bytes.length);
      this.bytes.set(bytes, at);
    } else if (value instanceof Date) {
      this.date(value);
    } else if (typeof value === "object") {
      this.collection(value, depth + 1);
    } else {
      throw new TypeError(`msgpack has no form for a ${typeof value}`);
    }
  }

  /**
   * @param {any} value
   * @param {number} depth
   */
  collection(value, depth) {
    if (value instanceof ArrayBuffer) return this.value(new Uint8Array(value), depth);
    const isList = Symbol.iterator in value && !(value instanceof Map);
    const items = isList || value instanceof Map ? [...value] : Object.entries(value);
    this.head(items.length, isList ? 0xdc : 0xde, isList ? 0x90 : 0x80, 16);
    for (const item of isList ? items : items.flat()) this.value(item, depth);
  }
}

class Reader {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** @param {number} size */
  take(size) {
    if (size > this.bytes.length - this.at) throw new Error("not a msgpack value: it is cut short");
    return this.bytes.subarray(this.at, (this.at += size));
  }

  /**
   * @param {number} size
   * @param {boolean} isSigned
   */
  integer(size, isSigned = false) {
    const bytes = this.take(size);
    if (size < 8) return isSigned ? bytes.readIntBE(0, size) : bytes.readUIntBE(0, size);
    const whole = isSigned ? bytes.readBigInt64BE() : bytes.readBigUInt64BE();
    return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole;
  }

  /** @param {number} power Of two, which gives the size of the length. */
  length(power) {
    return Number(this.integer(2 ** power));
  }

  /**
   * @param {number} count
   * @param {number} depth
   */
  list(count, depth) {
    const items = [];
    while (items.length < count) items.push(this.value(depth + 1));
    return items;
  }

  /**
   * An object if all its keys are strings, and otherwise a `Map`.
   * @param {number} count
   * @param {number} depth
   */
  map(count, depth) {
    /** @type {[unknown, unknown][]} */
    const pairs = [];
    while (pairs.length < count) pairs.push([this.value(depth + 1), this.value(depth + 1)]);
    return pairs.every(([key]) => typeof key === "string")
      ? Object.fromEntries(pairs)
      : new Map(pairs);
  }

  /** @param {number} size */
  extension(size) {
    if (this.integer(1, true) !== TIMESTAMP || ![4, 8, 12].includes(size)) {
      throw new Error("the msgpack value has an extension that is no timestamp");
    }
    const bytes = this.take(size);
    if (size === 4) return new Date(bytes.readUInt32BE() * 1000);
    const last = bytes.readBigInt64BE(size - 8);
    const seconds = Number(size === 8 ? BigInt.asUintN(34, last) : last);
    const fraction = bytes.readUInt32BE() >>> (size === 8 ? 2 : 0);
    return new Date(seconds * 1000 + Math.floor(fraction / 1e6));
  }

  /**
   * @param {number} depth
   * @returns {unknown}
   */
  value(depth) {
    if (depth > MOST_DEPTH) throw new Error("the msgpack value is nested too deeply");
    const type = this.take(1)[0];
    if (type < 0x80) return type;
    if (type < 0x90) return this.map(type - 0x80, depth);
    if (type < 0xa0) return this.list(type - 0x90, depth);
    if (type < 0xc0) return this.take(type - 0xa0).toString();
    if (type === 0xc1) throw new Error("not a msgpack value: it has the byte 0xc1 for a type");
    if (type < 0xc4) return type === 0xc0 ? null : type === 0xc3;
    if (type < 0xc7) return new Uint8Array(this.take(this.length(type - 0xc4)));
    if (type < 0xca) return this.extension(this.length(type - 0xc7));
    if (type < 0xcc)
      return type === 0xca ? this.take(4).readFloatBE() : this.take(8).readDoubleBE();
    if (type < 0xd4) return this.integer(2 ** (type % 4), type >= 0xd0);
    if (type < 0xd9) return this.extension(2 ** (type - 0xd4));
    if (type < 0xdc) return this.take(this.length(type - 0xd9)).toString();
    if (type < 0xde) return this.list(this.length(type - 0xdb), depth);
    if (type < 0xe0) return this.map(this.length(type - 0xdd), depth);
    return type - 0x100;
  }
}

/**
 * @param {unknown} value
 * @returns {Uint8Array}
 */
export function encode(value) {
  const writer = new Writer();
  writer.value(value, 0);
  return writer.bytes.subarray(0, writer.size);
}

/**
 * The one value in `bytes`.
 * @param {Uint8Array} bytes
 */
export function decode(bytes) {
  const reader = new Reader(bytes);
  const value = reader.value(0);
  if (reader.at < bytes.length) throw new Error("not a msgpack value: more follows it");
  return value;
}
