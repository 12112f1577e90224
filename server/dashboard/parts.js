// What several pages are made of.

import { call, queryOf, serverNow } from "./api.js";
import { html } from "./dom.js";
import { clock, duration, instant, shortened } from "./format.js";

/**
 * @import { Child } from "./dom.js"
 * @import { App, Attempt, LogLine, RequestSummary } from "./types.js"
 */

const STATES = ["running", "succeeded", "failed", "cancelled"];
const PAGE_SIZE = 20;

/** @param {string} name */
export const appPath = (name) => `#/apps/${encodeURIComponent(name)}`;
/** @param {string} id */
export const requestPath = (id) => `#/requests/${encodeURIComponent(id)}`;

/** @param {string} href @param {string} text */
export const link = (href, text) => html("a", { href }, html("bdi", {}, text));
/** @param {string} text */
export const code = (text) => html("code", {}, text);
/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);
/** @param {string} time */
export const moment = (time) => html("time", { datetime: time, title: time }, clock(time));

/** @param {string} state It picks the colour. @param {string} text */
export function badge(state, text = state.replace("_", " ")) {
  return html("span", { class: "badge", "data-state": state }, text);
}

/** @param {App} app */
export const appBadge = (app) =>
  app.error ? badge("failed", "not loaded") : badge(app.paused ? "paused" : "active");

/** @param {RequestSummary} request */
export const requestBadge = ({ state, timed_out }) => badge(state, timed_out ? "timed out" : state);

/** Its number, and in a cluster its node. @param {Attempt} attempt */
export const attemptName = ({ attempt, node }) => (node ? `${attempt} on ${node}` : `${attempt}`);

/** When it ended, or now. @param {RequestSummary} request */
export const endOf = (request) => (request.ended_at ? instant(request.ended_at) : serverNow());

/** @param {RequestSummary} request */
export const lengthOf = (request) => duration(endOf(request) - instant(request.created_at));

/** @param {string} key @param {Child[]} head A heading, and what stands beside it. @param {Child[]} body */
export function card(key, [heading, ...beside], ...body) {
  const head = html("div", { class: "card-head" }, html("h2", {}, heading), beside);
  return html("section", { class: "card", "data-key": key }, head, body);
}

/** @param {[name: string, value: Child, note?: Child][]} figures */
export function tiles(figures) {
  return html(
    "dl",
    { class: "tiles" },
    figures.map(([name, value, note]) =>
      html(
        "div",
        { class: "card" },
        html("dt", {}, name),
        html("dd", {}, value, note && html("small", {}, note)),
      ),
    ),
  );
}

/**
 * @param {Record<string, string>} columns Each heading, and the class of its cells.
 * @param {{key: string | number, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const classes = Object.values(columns);
  const headings = Object.keys(columns).map((name, i) => html("th", { class: classes[i] }, name));
  const lines = rows.map(({ key, cells }) =>
    html(
      "tr",
      { "data-key": key },
      cells.map((cell, i) => html("td", { class: classes[i] }, cell)),
    ),
  );
  const head = html("thead", {}, html("tr", {}, headings));
  return html("div", { class: "scrolls" }, html("table", {}, head, html("tbody", {}, lines)));
}

/** @param {RequestSummary[]} requests */
function requestTable(requests) {
  return table(
    {
      Request: "tight",
      State: "tight",
      App: "name",
      Entry: "name",
      Started: "tight",
      Took: "number",
      Error: "rest",
    },
    requests.map((request) => ({
      key: request.id,
      cells: [
        html("a", { href: requestPath(request.id) }, code(request.id)),
        requestBadge(request),
        request.app,
        request.kind === "call" ? request.entry : `${request.kind}: ${request.entry}`,
        moment(request.created_at),
        lengthOf(request),
        shortened(request.error?.split("\n")[0] ?? "", 200),
      ],
    })),
  );
}

/**
 * Recent requests, of one app or of all. The page's query has the filter.
 * @param {string | null} app
 * @param {URLSearchParams} query
 */
export async function requestsCard(app, query) {
  const [state, before] = [query.get("state"), query.get("before")];
  /** @type {{requests: RequestSummary[], next: string | null}} */
  const { requests, next } = await call("GET", ["requests"], {
    app,
    state,
    before,
    limit: PAGE_SIZE,
  });
  const here = app === null ? "#/" : appPath(app);
  const filters = [null, ...STATES].map((choice) => {
    const href = here + queryOf({ state: choice });
    return html("a", { href, "aria-current": choice === state }, choice ?? "all");
  });
  const pages = [
    before && link(here + queryOf({ state }), "Newest"),
    next && link(here + queryOf({ state, before: next }), "Older"),
  ];
  return card(
    "requests",
    [
      "Recent requests",
      html("nav", { class: "choices", "aria-label": "Filter by state" }, filters),
    ],
    requests.length > 0 ? requestTable(requests) : empty(`No ${state ?? "recent"} requests.`),
    pages.some(Boolean) && html("nav", { class: "foot", "aria-label": "Pages" }, pages),
  );
}

/** The last lines of the log. @param {{app: string} | {request: string}} filter @param {number} limit */
export async function logCard(filter, limit) {
  /** @type {{lines: LogLine[]}} */
  const { lines } = await call("GET", ["logs"], { ...filter, limit });
  const hasNodes = lines.some((line) => line.node);
  const rows = lines.map((line) => ({
    key: hasNodes ? `${line.node} ${line.number}` : line.number,
    cells: [
      moment(line.time),
      ...(hasNodes ? [line.node] : []),
      html("span", { "data-state": line.level }, line.level),
      line.function,
      line.message,
      "app" in filter && line.request && link(requestPath(line.request), line.request),
    ],
  }));
  const columns = {
    Time: "tight",
    ...(hasNodes && { Node: "name" }),
    Level: "tight",
    Function: "name",
    Message: "text",
    "": "tight",
  };
  return card(
    "log",
    ["Log", lines.length === limit && html("span", { class: "muted" }, `the last ${limit} lines`)],
    lines.length > 0 ? table(columns, rows) : empty("The server holds no lines of it."),
  );
}
