// The workflow of bench/apps/steps, as a Restate service.
import * as restate from "@restatedev/restate-sdk";

const steps = restate.service({
  name: "steps",
  handlers: {
    async call(ctx, input) {
      const first = await ctx.run("first", () => 2 * input + 1);
      const second = await ctx.run("second", () => 2 * first + 2);
      return ctx.run("third", () => 2 * second + 3);
    },
  },
});

await restate.serve({ services: [steps], port: 9080 });
