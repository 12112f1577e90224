// What Node.js runs first. An old one can parse it, and say that it is too old.
import { writeSync } from "fs";

const ZYGOTE_SOCKET = 3;
const REFUSED = 2; // A kind of packet.

if (parseInt(process.versions.node) >= 18) {
  import("./host.js");
} else {
  const reason = `Node.js ${process.versions.node} is too old; set "node" to version 18 or later`;
  const head = new Uint8Array(new Uint32Array([REFUSED, 0]).buffer);
  writeSync(ZYGOTE_SOCKET, Buffer.concat([head, Buffer.from(reason)]));
}
