/**
 * @typedef {object} Context
 * @property {() => {text(): string}} input
 * @property {(bucket: string, payload: string) => void} send
 * @property {(payload: string) => void} reply
 */

/** @type {(ctx: Context, number: number) => string} */
const step = (ctx, number) => String(2 * Number(ctx.input().text()) + number);

/** @param {Context} ctx */
export const first = (ctx) => ctx.send("after_first", step(ctx, 1));
/** @param {Context} ctx */
export const second = (ctx) => ctx.send("after_second", step(ctx, 2));
/** @param {Context} ctx */
export const third = (ctx) => ctx.reply(step(ctx, 3));
