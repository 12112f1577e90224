// Redirects by a cookie.

/**
 * @param {Request} request
 * @param {string} name
 */
export function cookie(request, name) {
  const pairs = (request.headers.get("cookie") ?? "").split(";").map((pair) => pair.trim());
  return pairs.find((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1);
}

/** @param {Request} request */
export function by_language(request) {
  const language = cookie(request, "language") === "de" ? "de" : "en";
  return new Response(null, {
    status: 302,
    headers: { location: `/${language}/`, vary: "cookie" },
  });
}
