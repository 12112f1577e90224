// Puts the visitor's name into the origin's page.
import { cookie } from "./language.js";

/** Returning nothing sends the request on to the origin. */
export function pass_on() {}

/**
 * @param {Response} response
 * @param {Request} request
 */
export async function greet(response, request) {
  if (!response.headers.get("content-type")?.startsWith("text/html")) return response;
  const name = cookie(request, "name") ?? "stranger";
  const escaped = name.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const page = (await response.text()).replaceAll("{{name}}", () => escaped);
  response.headers.set("cache-control", "private");
  return new Response(page, response);
}
