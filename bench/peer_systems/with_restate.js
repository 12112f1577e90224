// The workflow of bench/apps/steps, as a Restate service.
// @ts-expect-error: bench/durable.py installs it outside the project.
import * as restate from "@restatedev/restate-sdk";

const steps = restate.service({
  name: "steps",
  handlers: {
    /**
     * @param {{run(name: string, step: () => number): Promise<number>}} ctx
     * @param {number} input
     */
    async call(ctx, input) {
      const first = await ctx.run("first", () => 2 * input + 1);
      const second = await ctx.run("second", () => 2 * first + 2);
      return ctx.run("third", () => 2 * second + 3);
    },
  },
});

await restate.serve({ services: [steps], port: 9080 });
