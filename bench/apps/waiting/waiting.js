// Both Sakia and workerd run this file.

/** @param {Request} request */
export async function serve(request) {
  await new Promise((resolve) => setTimeout(resolve, 50));
  const text = `Hello, ${new URL(request.url).pathname}`;
  return new Response(text, { headers: { "content-type": "text/plain" } });
}
