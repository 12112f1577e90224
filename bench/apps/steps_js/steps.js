const step = (ctx, number) => String(2 * Number(ctx.input().text()) + number);

export const first = (ctx) => ctx.send("after_first", step(ctx, 1));
export const second = (ctx) => ctx.send("after_second", step(ctx, 2));
export const third = (ctx) => ctx.reply(step(ctx, 3));
