export async function js_route(request, ctx) {
  const url = new URL(request.url);
  const query = Object.fromEntries(url.searchParams);
  switch (ctx.param("action")) {
    case "echo": {
      const cookie = /b=(\w+)/.exec(request.headers.get("cookie"))[1];
      const text = `${request.method} ${url.origin}${url.pathname} ${query.q} ${cookie} `;
      const headers = [
        ["Set-Cookie", "a=1"],
        ["Set-Cookie", "b=2"],
      ];
      return new Response(text + (await request.text()), { status: 201, headers });
    }
    case "header":
      return new Response("body", { headers: { [query.name]: query.value } });
    case "rewrite":
      request.headers.set("X-Added", query.value);
      url.pathname = "/rewritten";
      return new Request(url, { method: "PUT", headers: request.headers, body: "new body" });
    case "demote":
      request.headers.delete("X-Admin");
      request.headers.set("X-User", "guest");
      return;
    case "move":
      return new Request(`${query.to}/moved`, request);
    case "bodiless":
      return new Response(null, {
        headers: query.length ? { "Content-Length": query.length } : {},
      });
    case "fetch": {
      const fetched = (await fetch(query.url)).clone();
      return new Response(fetched.body, fetched);
    }
    case "start":
      ctx.start("remember", await request.text(), { idempotency_key: "js", params: { by: "js" } });
      return new Response(null, { status: 202 });
    case "flaky":
      if (ctx.attempt() === 1) throw new Error("a secret cause");
      return new Response("second try");
  }
}

export function js_stamp(response, request) {
  const stamped = new Response(response.body, response);
  stamped.headers.append("X-Stamp", `${response.status} ${new URL(request.url).pathname}`);
  return stamped;
}

export async function js_shout(response) {
  return new Response((await response.text()) + "!", response);
}
