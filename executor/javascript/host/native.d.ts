// The addon sakia.node. An object of the selected attempt goes by a number: the inputs come first,
// and then what was looked up or created. A "binary" string has a character for each byte.

type Bytes = string | ArrayBufferView;
type Range = [object: number, offset: number, size: number];

export interface FunctionSetup {
  name: string;
  symbol: string;
  /** "file:line: ", or "". */
  origin: string;
  sources: string[];
  servesRoutes: boolean;
  readsResponseBody: boolean;
}

export interface Native {
  /** Gives JSON: a `FunctionSetup` for each of the app's functions, or null for one of another language. */
  prepare(errorClass: new (message: string) => Error): string;
  refuse(reason: string): never;
  /** Such as `; did you mean "b"?`. */
  suggest(name: string, known: string[]): string;
  /**
   * From now on `run` is called for each attempt, which is selected then, and has its slot until
   * after `settle`. `cancel` asks one that waits to stop. `share` is called once, when the first
   * has to wait, with 1 if a server logs what the process prints.
   */
  serve(
    run: (slot: number, index: number, attempt: number, inputs: number, restored: number) => void,
    cancel: (slot: number) => void,
    share: (logsOutput: number) => void,
  ): void;
  /** With a status of abi.h. Gives 0 if no attempt is open there, or it has failed already. */
  settle(slot: number, status: number, cause: string): number;
  /** With no slot, for an attempt that has ended. */
  print(text: Bytes, slot?: number): void;

  /** The calls below are those of this attempt. */
  select(slot: number): void;
  key(object: number): string;
  group(object: number): string;
  size(object: number): number;
  eventTime(object: number): bigint | undefined;
  text(...range: Range): string;
  binary(...range: Range): string;
  copy(...range: Range): ArrayBuffer;
  /** These two only for bytes in the store. They read as zeros after `unmap` or the attempt. */
  mapPrivate(...range: Range): ArrayBuffer;
  mapShared(...range: Range): ArrayBuffer;
  unmap(object: number): void;
  detach(buffer: ArrayBufferLike): void;

  create(size: number): number;
  /** A range, or bytes and two zeros. With no bucket it is a reply. Times are in nanoseconds. */
  send(
    payload: number | Bytes,
    offset: number,
    size: number,
    key: Bytes,
    group: Bytes,
    eventTime?: bigint,
    bucket?: Bytes,
    persist?: number,
    delay?: number,
  ): void;
  /** The payload of these two is as for `send`. The last three may be empty. */
  call(
    payload: number | Bytes,
    offset: number,
    size: number,
    key: Bytes,
    group: Bytes,
    entry: Bytes,
    app: Bytes,
    replyTo: Bytes,
    onFailure: Bytes,
  ): void;
  publish(payload: number | Bytes, offset: number, size: number): void;
  expect(bucket: Bytes, what: number | Bytes[], group?: Bytes): void;
  get(bucket: Bytes, key: Bytes): number | undefined;
  load(bucket: Bytes, key: Bytes): number | undefined;
  collectionGet(name: Bytes, key: Bytes): number | undefined;
  /** The payload is as for `send`. With none it erases. */
  collectionPut(
    payload: number | Bytes | undefined,
    offset: number,
    size: number,
    name: Bytes,
    key: Bytes,
    ttl?: number,
  ): void;
  /** Adds an object for each row. */
  collectionScan(name: Bytes, prefix: Bytes, after?: Bytes, limit?: number): void;
  /** Adds an object for each text in the range, and gives their number. */
  readText(...range: Range): number;
  objectCount(): number;
  /** Binary. */
  param(name: Bytes): string | undefined;
  requestId(): string;
  invocationId(): string;
  cancelled(): number;
}
