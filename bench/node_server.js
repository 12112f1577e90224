// The JavaScript route's peers on bare node:http. It prints its port.
import { createServer } from "node:http";
import { in_javascript } from "./apps/hello/hello.js";

const server = createServer(async (asked, answer) => {
  if (asked.url?.startsWith("/raw")) {
    answer.setHeader("content-type", "text/plain");
    return answer.end(`Hello, ${asked.url}`);
  }
  // The same handler, with the least that it needs around it.
  const headers = /** @type {Record<string, string>} */ (asked.headers);
  const url = `http://${headers.host}${asked.url}`;
  const response = in_javascript(new Request(url, { method: asked.method, headers }));
  answer.statusCode = response.status;
  for (const [name, value] of response.headers) answer.setHeader(name, value);
  answer.end(new Uint8Array(await response.arrayBuffer()));
});
server.listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
