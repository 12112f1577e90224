// An app's page.

import { call } from "./api.js";
import { html } from "./dom.js";
import { count, counted, rate, size } from "./format.js";
import { graph, ratesOf } from "./graph.js";
import {
  appBadge,
  badge,
  card,
  code,
  empty,
  logCard,
  moment,
  requestsCard,
  table,
  tiles,
} from "./parts.js";
import { rateOf } from "./rates.js";

/** @import { AppDetails } from "./types.js" */

const LOG_LINES = 20;
const MOST_ROWS = 200;

/** @param {AppDetails} app */
function figures({ name, requests, functions, executors, active_requests, versions }) {
  const queued = functions.reduce((sum, fn) => sum + fn.queued, 0);
  const older = versions.reduce((sum, old) => sum + (old.current ? 0 : old.active_requests), 0);
  const succeeded = rate(rateOf([name, "succeeded"], requests.succeeded));
  return tiles([
    ["Active requests", count(active_requests), older > 0 && `${count(older)} on older versions`],
    ["Succeeded", succeeded, `${count(requests.succeeded)} in all`],
    ["Failed", count(requests.failed), `${count(requests.cancelled)} cancelled`],
    ["Queued", count(queued), `for ${counted(executors, "executor")}`],
  ]);
}

/**
 * @param {string} heading
 * @param {Parameters<typeof table>[0]} columns
 * @param {Parameters<typeof table>[1]} rows
 */
function listCard(heading, columns, rows) {
  const note = `the first ${MOST_ROWS} of ${count(rows.length)}`;
  return card(
    heading,
    [heading, rows.length > MOST_ROWS && html("span", { class: "muted" }, note)],
    rows.length > 0 ? table(columns, rows.slice(0, MOST_ROWS)) : empty("It has none."),
  );
}

/** @param {AppDetails} app */
function functionsCard(app) {
  return listCard(
    "Functions",
    {
      Name: "name",
      Rate: "number",
      Queued: "number",
      Running: "number",
      Done: "number",
      Failed: "number",
    },
    app.functions.map((fn) => ({
      key: fn.name,
      cells: [
        fn.name,
        rate(ratesOf(app, fn).done),
        ...[fn.queued, fn.running, fn.done, fn.failed].map(count),
      ],
    })),
  );
}

/** @param {AppDetails} app */
function triggersCard(app) {
  return listCard(
    "Triggers",
    { Name: "name", Kind: "name", State: "tight", Held: "number", "": "rest" },
    app.triggers.map(({ name, kind, state, held, paused_firings, waits_for }) => {
      const paused = paused_firings > 0 && `holds back ${counted(paused_firings, "firing")}`;
      return { key: name, cells: [name, kind, badge(state), count(held), paused || waits_for] };
    }),
  );
}

/** None if it has no sources. @param {AppDetails} app */
function sourcesCards({ sources = [] }) {
  const rows = sources.map((source) => {
    const [first] = source.partitions;
    const position =
      first && source.partition_count === 1
        ? `${first.name} at ${count(first.offset)}`
        : counted(source.partition_count, "partition");
    const cells = [
      source.name,
      source.kind,
      badge(source.state),
      source.unit === "bytes" ? size(source.lag) : count(source.lag),
      count(source.set_aside),
      source.watermark ?? "none",
      source.error ?? source.waits_for ?? position,
    ];
    return { key: source.name, cells };
  });
  const columns = {
    Name: "name",
    Kind: "name",
    State: "tight",
    Lag: "number",
    "Set aside": "number",
    Watermark: "tight",
    "": "rest",
  };
  return rows.length > 0 ? [listCard("Sources", columns, rows)] : [];
}

/** None if it has no sinks. @param {AppDetails} app */
function sinksCards({ sinks = [] }) {
  const rows = sinks.map((sink) => {
    const cells = [
      sink.name,
      sink.kind ?? "",
      badge(sink.state),
      count(sink.backlog_objects),
      size(sink.backlog_bytes),
      count(sink.written_objects),
      sink.error ?? (sink.removed ? "the current version lacks it" : ""),
    ];
    return { key: sink.name, cells };
  });
  const columns = {
    Name: "name",
    Kind: "name",
    State: "tight",
    Backlog: "number",
    Size: "number",
    Written: "number",
    "": "rest",
  };
  return rows.length > 0 ? [listCard("Sinks", columns, rows)] : [];
}

/** None if it has no collections. @param {AppDetails} app */
function collectionsCards({ collections = [] }) {
  const rows = collections.map(({ name, consistency, keys, bytes, holders, leader }) => {
    const where = holders.map((node) => (node === leader ? `${node} (leader)` : node));
    return { key: name, cells: [name, consistency, count(keys), size(bytes), where.join(", ")] };
  });
  const columns = {
    Name: "name",
    Consistency: "tight",
    Keys: "number",
    Size: "number",
    "": "rest",
  };
  return rows.length > 0 ? [listCard("Collections", columns, rows)] : [];
}

/** @param {string} name @param {URLSearchParams} query */
export async function appPage(name, query) {
  /** @type {AppDetails} */
  const app = await call("GET", ["apps", name]);
  const lists = await Promise.all([requestsCard(name, query), logCard({ app: name }, LOG_LINES)]);
  const version = [
    "version ",
    code(app.version.slice(0, 12)),
    ", deployed ",
    moment(app.deployed_at),
  ];
  return [
    html(
      "div",
      { class: "title" },
      html("h1", {}, app.name),
      appBadge(app),
      html("span", { class: "muted" }, version),
    ),
    ...(app.error ? [card("error", ["It cannot be loaded"], html("pre", {}, app.error))] : []),
    figures(app),
    html("section", { class: "card", "data-key": "graph" }, graph(app)),
    lists[0],
    html("div", { class: "pair" }, functionsCard(app), triggersCard(app)),
    ...sourcesCards(app),
    ...sinksCards(app),
    ...collectionsCards(app),
    lists[1],
  ];
}
