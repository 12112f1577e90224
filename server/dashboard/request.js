// A request's page: why it is where it is, and how it got there.

import { call, serverNow } from "./api.js";
import { html } from "./dom.js";
import { count, duration, instant, size } from "./format.js";
import {
  appPath,
  attemptName,
  badge,
  card,
  code,
  lengthOf,
  link,
  logCard,
  moment,
  requestBadge,
  table,
} from "./parts.js";
import { timelineCard } from "./timeline.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Invocation, RequestDetails } from "./types.js"
 */

const LOG_LINES = 200;
const MOST_ROWS = 100;

/** What each button does to a request. @type {Record<string, (id: string) => Promise<unknown>>} */
export const actions = {
  cancel: (id) => call("DELETE", ["requests", id]),
  retry: (id) => call("POST", ["requests", id, "retry"]),
};

/** @param {string} time */
const until = (time) => `in ${duration(instant(time) - serverNow())}`;

/** @param {RequestDetails} request */
function title(request) {
  /** @param {string} action @param {string} text */
  const button = (action, text) =>
    html(
      "button",
      { class: "end", "data-key": action, "data-action": action, "data-id": request.id },
      text,
    );
  return html(
    "div",
    { class: "title" },
    html("h1", {}, "Request ", code(request.id)),
    requestBadge(request),
    request.state === "running" && button("cancel", "Cancel"),
    request.retryable && button("retry", "Retry"),
  );
}

/** @param {RequestDetails} request */
function facts(request) {
  /** @type {[string, Child][]} */
  const pairs = [
    ["App", link(appPath(request.app), request.app)],
    ["Version", code(request.version.slice(0, 12))],
    [
      request.kind === "call" ? "Entry" : request.kind === "put" ? "Put into" : "Fired by",
      request.entry,
    ],
    ["Started", moment(request.created_at)],
    [request.ended_at ? "Took" : "Running for", lengthOf(request)],
    ["Deadline", !request.ended_at && request.deadline && until(request.deadline)],
    ["Durable", request.durable ? "yes" : "no"],
    ["Retries", request.retries > 0 && count(request.retries)],
    ["Result", request.result_size !== null && size(request.result_size)],
  ];
  for (const [name, value] of Object.entries(request.params))
    pairs.push([`param.${name}`, code(value)]);
  return html(
    "dl",
    { class: "card facts" },
    pairs.map(
      ([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value)),
    ),
  );
}

/** @param {RequestDetails} request */
function waitsCard({ waits }) {
  const rows = waits.map((wait, key) => ({
    key,
    cells: [
      wait.bucket,
      wait.trigger,
      count(wait.held),
      wait.text,
      wait.external ? badge("paused", "external") : wait.until && until(wait.until),
    ],
  }));
  const columns = { Bucket: "name", Trigger: "name", Held: "number", Why: "text", "": "tight" };
  return rows.length > 0 && card("waits", ["What it waits for"], table(columns, rows));
}

/** @param {Invocation} invocation */
function progress({ state, time }) {
  if (state === "storing") return "starts once its inputs are on disk";
  if (time === null) return "";
  return state === "running"
    ? `for ${duration(serverNow() - instant(time))}`
    : `next attempt ${until(time)}`;
}

/** @param {number} shown @param {number} all */
const share = (shown, all) =>
  shown < all && html("span", { class: "muted" }, `${count(shown)} of ${count(all)}`);

/** @param {RequestDetails} request */
function invocationsCard({ invocations, unfinished }) {
  const rows = invocations.slice(0, MOST_ROWS).map((invocation) => ({
    key: invocation.id,
    cells: [
      invocation.function,
      badge(invocation.state),
      count(invocation.attempts),
      progress(invocation),
    ],
  }));
  const columns = { Function: "name", State: "tight", Attempts: "number", "": "rest" };
  const head = ["Unfinished invocations", share(rows.length, unfinished)];
  return rows.length > 0 && card("invocations", head, table(columns, rows));
}

/** @param {RequestDetails} request */
function failuresCard({ attempts }) {
  const failures = attempts.filter((attempt) => attempt.error);
  const rows = failures.slice(-MOST_ROWS).map((attempt) => ({
    key: attempt.started_at,
    cells: [moment(attempt.ended_at), attempt.function, attemptName(attempt), attempt.error],
  }));
  const columns = { Time: "tight", Function: "name", Attempt: "number", Error: "text" };
  const head = ["Failed attempts", share(rows.length, failures.length)];
  return rows.length > 0 && card("failures", head, table(columns, rows));
}

/** @param {string} id */
export async function requestPage(id) {
  /** @type {RequestDetails} */
  const request = await call("GET", ["requests", id]);
  const parts = [
    title(request),
    facts(request),
    request.state === "failed" && card("error", ["Why it failed"], html("pre", {}, request.error)),
    waitsCard(request),
    invocationsCard(request),
    timelineCard(request),
    failuresCard(request),
    await logCard({ request: id }, LOG_LINES),
  ];
  return parts.filter((part) => part !== false);
}
