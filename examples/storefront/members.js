// Lets only holders of a signed token through. `node token.js NAME` makes one.
import { createHmac, timingSafeEqual } from "node:crypto";

/** @param {string} claim A name, a dot, and the time of expiry in seconds. */
export function sign(claim) {
  return createHmac("sha256", String(process.env.TOKEN_SECRET)).update(claim).digest("base64url");
}

/** @param {Request} request */
export function check_token(request) {
  const token = /^Bearer ((\w+)\.(\d+))\.([\w-]{43})$/.exec(
    request.headers.get("authorization") ?? "",
  );
  const [, claim, name, expiry, signature] = token ?? [];
  const isSigned = token && timingSafeEqual(Buffer.from(signature), Buffer.from(sign(claim)));
  if (!isSigned || Number(expiry) < Date.now() / 1000) {
    return new Response("Members only\n", {
      status: 401,
      headers: { "www-authenticate": "Bearer" },
    });
  }
  request.headers.set("x-member", name);
  return request;
}
