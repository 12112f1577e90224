// A request's attempts against time: a row for each invocation, and a bar for each attempt.

import { html, svg } from "./dom.js";
import { counted, duration, instant } from "./format.js";
import { attemptName, card, empty, endOf } from "./parts.js";

/**
 * @import { RequestDetails } from "./types.js"
 * @typedef {{start: number, end: number, state: string, title: string, node?: string | null}} Bar
 * @typedef {{key: string, name: string, bars: Bar[]}} Row
 */

const MOST_ROWS = 200;
const TICKS = [0, 25, 50, 75, 100];
/** In percent, so that the shortest attempt shows. */
const LEAST_WIDTH = 0.4;

/** In the order of their starts. @param {RequestDetails} request */
function rowsOf(request) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  /** @param {string} key @param {string} name @param {Bar} bar */
  const add = (key, name, bar) => {
    const row = rows.get(key) ?? { key, name, bars: [] };
    row.bars.push(bar);
    rows.set(key, row);
  };
  for (const attempt of request.attempts) {
    const [start, end] = [instant(attempt.started_at), instant(attempt.ended_at)];
    const state = attempt.error ? "failed" : "succeeded";
    const title = `Attempt ${attemptName(attempt)}, ${duration(end - start)}: ${attempt.error ?? "returned"}`;
    add(attempt.invocation, attempt.function, { start, end, state, title, node: attempt.node });
  }
  for (const { id, function: name, state, attempts, time } of request.invocations) {
    if (state !== "running" || time === null) continue;
    const start = instant(time);
    const end = Math.max(start, endOf(request));
    add(id, name, { start, end, state, title: `Attempt ${attempts} is running` });
  }
  return [...rows.values()];
}

/** @param {Row} row @param {(time: number) => number} percent */
function track({ bars }, percent) {
  const from = (/** @type {Bar} */ bar) => Math.min(percent(bar.start), 100 - LEAST_WIDTH);
  const [first, last] = [bars[0], bars[bars.length - 1]];
  return svg(
    "svg",
    { role: "img", "aria-label": bars.map((bar) => bar.title).join(". ") },
    TICKS.map((tick) => svg("line", { x1: `${tick}%`, x2: `${tick}%`, y2: "100%" })),
    svg("line", {
      x1: `${from(first)}%`,
      x2: `${from(last)}%`,
      y1: "50%",
      y2: "50%",
      class: "pause",
    }),
    bars.map((bar) => {
      const width = Math.max(percent(bar.end) - from(bar), LEAST_WIDTH);
      const place = { x: `${from(bar)}%`, width: `${width}%`, y: 7, height: 14, rx: 3 };
      return svg("rect", { ...place, "data-state": bar.state }, svg("title", {}, bar.title));
    }),
  );
}

/** @param {RequestDetails} request */
export function timelineCard(request) {
  const rows = rowsOf(request);
  const hidden = rows.splice(MOST_ROWS).reduce((sum, row) => sum + row.bars.length, 0);
  const omitted = request.attempts_omitted + hidden;
  const bars = rows.flatMap((row) => row.bars);
  const start = Math.min(instant(request.created_at), ...bars.map((bar) => bar.start));
  const length = Math.max(endOf(request), start + 0.001, ...bars.map((bar) => bar.end)) - start;
  const percent = (/** @type {number} */ time) => ((time - start) / length) * 100;

  const scale = TICKS.map((tick) => html("span", {}, tick ? duration((length * tick) / 100) : "0"));
  const lines = rows.map((row) => {
    const busy = duration(row.bars.reduce((sum, bar) => sum + bar.end - bar.start, 0));
    const tries = row.bars.length > 1 ? `${row.bars.length} attempts, ` : "";
    const node = row.bars.at(-1)?.node;
    return html(
      "div",
      { "data-key": row.key },
      html("span", { class: "name", title: row.key }, node ? `${row.name} on ${node}` : row.name),
      track(row, percent),
      html("span", { class: "number muted" }, tries + busy),
    );
  });
  const legend = [
    ["succeeded", "returned"],
    ["failed", "failed"],
    ["running", "running"],
  ].map(([state, text]) => html("span", { class: "legend", "data-state": state }, text));
  const axis = html(
    "div",
    {},
    html("span"),
    html("span", { class: "scale muted" }, scale),
    html("span"),
  );
  return card(
    "timeline",
    ["Timeline", html("span", { class: "end" }, legend)],
    rows.length > 0
      ? html("div", { class: "timeline" }, axis, lines)
      : empty("No attempt is on record."),
    omitted > 0 && html("p", { class: "foot muted" }, `Not shown: ${counted(omitted, "attempt")}.`),
  );
}
