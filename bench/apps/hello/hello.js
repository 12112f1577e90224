/** @param {Request} request */
export function in_javascript(request) {
  const text = `Hello, ${new URL(request.url).pathname}`;
  return new Response(text, { headers: { "content-type": "text/plain" } });
}
