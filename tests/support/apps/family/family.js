export function in_javascript(ctx) {
  ctx.publish("calling\n");
  ctx.call("fib", ctx.input(), { reply_to: "results", key: "k", group: "g" });
}
