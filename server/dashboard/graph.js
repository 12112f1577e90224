// Draws an app: functions with their rates and queues, and buckets with their triggers.

import { html, svg } from "./dom.js";
import { counted, rate, roughly, shortened } from "./format.js";
import { layOut } from "./layout.js";
import { rateOf } from "./rates.js";

/**
 * @import { AppDetails, AppFunction, Bucket, Trigger } from "./types.js"
 * @import { Edge, Size } from "./layout.js"
 * @typedef {Size & {class: string, title: string, draw: (width: number) => Element[]}} Shape
 */

const MOST_NODES = 200;
const MOST_EDGES = 500;
const NAME_LENGTH = 22;
/** Of a character of a name, and of a line below it. The style sheet has the fonts. */
const NAME_WIDTH = 7.9;
const DETAIL_WIDTH = 6.2;
const PADDING = 12;
const HEAD = 32;
const ROW = 22;
const FUNCTION_HEIGHT = 70;
/** The graph shrinks to fit down to this, and then scrolls. */
const LEAST_SCALE = 0.7;

/** @param {string} text @param {number} x @param {number} y @param {string} classes */
const label = (text, x, y, classes) => svg("text", { x, y, class: classes }, text);

/** The width of a node with that name. Wide scripts take two places. @param {string} name */
function widthFor(name) {
  const places = [...name].reduce((sum, character) => sum + (character < "\u2e80" ? 1 : 2), 0);
  return places * NAME_WIDTH + 2 * PADDING;
}

/** A word on a node's upper edge. @param {string} text */
function flag(text) {
  const width = text.length * 5.6 + 12;
  return svg(
    "g",
    { class: "flag" },
    svg("rect", { x: 8, y: -8, width, height: 15, rx: 7.5 }),
    label(text, 8 + width / 2, 3, "centre"),
  );
}

/** @param {AppDetails} app @param {AppFunction} fn */
export function ratesOf(app, fn) {
  return {
    done: rateOf([app.name, fn.name, "done"], fn.done),
    failed: rateOf([app.name, fn.name, "failed"], fn.failed),
  };
}

/** @param {AppDetails} app @param {AppFunction} fn @returns {Shape} */
function functionShape(app, fn) {
  const name = shortened(fn.name, NAME_LENGTH);
  const rates = ratesOf(app, fn);
  const flags = [fn.name === app.entry && "entry", fn.side_effects && "side effects"];
  return {
    width: Math.max(widthFor(name), 146),
    height: FUNCTION_HEIGHT,
    class: `function${rates.failed ? " failing" : ""}${fn.running || rates.done ? " busy" : ""}`,
    title: `Function ${fn.name}: ${fn.done} done, ${counted(fn.failed, "failed attempt")}`,
    draw: (width) => [
      label(name, PADDING, 24, "name"),
      label(rate(rates.done), PADDING, 43, "rate"),
      label(fn.failed ? `${roughly(fn.failed)} failed` : "", width - PADDING, 43, "bad right"),
      label(`${roughly(fn.running)} running`, PADDING, 59, ""),
      label(
        `${roughly(fn.queued)} queued`,
        width - PADDING,
        59,
        fn.queued ? "warn right" : "right",
      ),
      ...(flags.some(Boolean) ? [flag(flags.filter(Boolean).join(", "))] : []),
    ],
  };
}

/** @param {Trigger} trigger @param {number} row @param {number} width */
function triggerRow(trigger, row, width) {
  const top = HEAD + row * ROW;
  const held = trigger.held > 0 ? `${roughly(trigger.held)} held` : "";
  return svg(
    "g",
    {},
    svg("title", {}, `Trigger ${trigger.name} ${trigger.waits_for ?? ""}`),
    svg("path", { d: `M0,${top}h${width}`, class: "rule" }),
    label(shortened(trigger.kind, NAME_LENGTH), PADDING, top + 15, ""),
    label(
      trigger.state === "active" ? held : trigger.state,
      width - PADDING,
      top + 15,
      "warn right",
    ),
  );
}

/** @param {Bucket} bucket @param {Trigger[]} triggers @returns {Shape} */
function bucketShape(bucket, triggers) {
  const name = shortened(bucket.name, NAME_LENGTH);
  // An immediate trigger holds nothing, so it needs room for the word "paused" at most.
  const rows = triggers.map(({ kind, state }) => {
    const note = kind === "immediate" && state === "active" ? 0 : 9;
    return (Math.min(kind.length, NAME_LENGTH) + note) * DETAIL_WIDTH + 2 * PADDING;
  });
  return {
    width: Math.max(widthFor(name), 80, ...rows),
    height: HEAD + triggers.length * ROW + (triggers.length > 0 ? 3 : 0),
    class: "bucket",
    title: `Bucket ${bucket.name}`,
    draw: (width) => [
      label(name, PADDING, 22, "name"),
      ...triggers.map((trigger, row) => triggerRow(trigger, row, width)),
      ...(bucket.external ? [flag("external")] : []),
    ],
  };
}

/** The shapes, of which the entry is the first, and the arrows between them. @param {AppDetails} app */
function graphOf(app) {
  const isEntry = (/** @type {AppFunction} */ fn) => Number(fn.name === app.entry);
  const functions = [...app.functions].sort((a, b) => isEntry(b) - isEntry(a));
  const functionAt = (/** @type {string} */ name) => functions.findIndex((fn) => fn.name === name);
  const bucketAt = (/** @type {string} */ name) =>
    functions.length + app.buckets.findIndex((bucket) => bucket.name === name);

  const shapes = functions.map((fn) => functionShape(app, fn));
  /** @type {(Edge & {class: string})[]} */
  const arrows = [];
  functions.forEach((fn, from) => {
    for (const bucket of new Set(fn.on_failure ? [...fn.sends, fn.on_failure] : fn.sends)) {
      const kind = bucket === fn.on_failure ? "on-failure" : "send";
      arrows.push({ from, to: bucketAt(bucket), port: FUNCTION_HEIGHT / 2, class: kind });
    }
  });
  for (const bucket of app.buckets) {
    // An older version's paused trigger may run a function that this one lacks.
    const triggers = app.triggers.filter(
      (trigger) =>
        trigger.bucket === bucket.name && app.functions.some((fn) => fn.name === trigger.run),
    );
    triggers.forEach(({ run, state }, row) => {
      const port = HEAD + (row + 0.5) * ROW;
      arrows.push({ from: shapes.length, to: functionAt(run), port, class: state });
    });
    shapes.push(bucketShape(bucket, triggers));
  }
  return { shapes, arrows };
}

/** @param {AppDetails} app */
export function graph(app) {
  const nodes = app.functions.length + app.buckets.length;
  const edges = app.functions.reduce((sum, fn) => sum + fn.sends.length, app.triggers.length);
  if (nodes === 0) return html("p", { class: "empty" }, "It has no graph, since it is not loaded.");
  if (nodes > MOST_NODES || edges > MOST_EDGES) {
    return html("p", { class: "empty" }, "It is too large to draw here; sakia graph draws it.");
  }
  const { shapes, arrows } = graphOf(app);
  const { width, height, boxes, paths } = layOut(shapes, arrows);
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width: width * LEAST_SCALE, class: "graph" },
    arrows.map((arrow, i) => {
      const end = boxes[arrow.to];
      return svg(
        "g",
        { class: `arrow ${arrow.class}` },
        svg("path", { d: paths[i] }),
        svg("path", { d: `M${end.x},${end.y + end.height / 2}l-7,-4v8z`, class: "head" }),
      );
    }),
    shapes.map((shape, i) => {
      const box = boxes[i];
      return svg(
        "g",
        { class: `node ${shape.class}`, transform: `translate(${box.x},${box.y})` },
        svg("title", {}, shape.title),
        svg("rect", { width: box.width, height: box.height }),
        shape.draw(box.width),
      );
    }),
  );
  // The empty image gives the frame the graph's full width where there is room for it.
  const frame = html("div", { class: "frame" }, svg("svg", { width, height: 0 }), drawing);
  const name = `The graph of ${app.name}`;
  return html("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": name }, frame);
}
