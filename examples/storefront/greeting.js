// Puts the visitor's name into the origin's page.
import { cookie } from "./language.js";

/**
 * A page that the visitor has kept may have another name in it.
 * @param {Request} request
 */
export function ask_afresh(request) {
  for (const name of ["if-modified-since", "if-none-match", "range"]) request.headers.delete(name);
  return request;
}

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
