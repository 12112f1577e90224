// The first page: the server's figures, its apps, and recent requests.

import { ApiError, call, serverNow } from "./api.js";
import { html } from "./dom.js";
import { count, counted, duration, instant, rate, size } from "./format.js";
import { graph } from "./graph.js";
import { appBadge, appPath, badge, card, code, link, requestsCard, table, tiles } from "./parts.js";
import { rateOf } from "./rates.js";
import { treeCards } from "./tree.js";

/** @import { App, AppDetails, ClusterNode, Status } from "./types.js" */

/** Further apps show theirs on their own page. */
const MOST_GRAPHS = 8;

/** @param {Status} status */
function figures({ requests, invocations, store }) {
  const spilled = store.spilled_bytes > 0 ? `, ${size(store.spilled_bytes)} spilled` : "";
  return tiles([
    ["Active requests", count(requests.active)],
    ["Invocations", rate(rateOf(["done"], invocations.done)), `${count(invocations.done)} done`],
    ["Queued", count(invocations.queued), `${count(invocations.running)} running`],
    ["Failed attempts", count(invocations.failed_attempts)],
    ["Store", size(store.used_bytes), `of ${size(store.size)}${spilled}`],
  ]);
}

/** @param {ClusterNode} node */
function nodeBadge({ error, draining }) {
  if (error) return badge("failed", "silent");
  return draining ? badge("paused", "draining") : badge("active", "ready");
}

/** @param {ClusterNode[]} nodes */
function nodesCard(nodes) {
  const rows = nodes.map((node) => ({
    key: node.name,
    cells: [
      node.self ? `${node.name} (this)` : node.name,
      nodeBadge(node),
      node.roles.join(", "),
      node.invocations && count(node.invocations.running),
      node.store && size(node.store.used_bytes),
      node.error ?? node.apps.join(", "),
    ],
  }));
  const columns = {
    Node: "name",
    State: "tight",
    Roles: "tight",
    Running: "number",
    Store: "number",
    Apps: "rest",
  };
  return card("nodes", ["Nodes"], table(columns, rows));
}

/** Null if the app has just been deleted. @param {App} app @returns {Promise<AppDetails | null>} */
async function detailsOf(app) {
  try {
    return await call("GET", ["apps", app.name]);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @param {App} app @param {number} place */
async function appCard(app, place) {
  const details = place < MOST_GRAPHS ? await detailsOf(app) : null;
  const active = html("span", { class: "muted" }, counted(app.active_requests, "active request"));
  const head = [link(appPath(app.name), app.name), appBadge(app), active];
  return card(`app ${app.name}`, head, details && graph(details));
}

function firstSteps() {
  return card(
    "no apps",
    ["No apps yet"],
    html(
      "p",
      { class: "empty" },
      "Make one with ",
      code("sakia new hello"),
      ", and deploy it with ",
      code("sakia deploy hello"),
      ". It then appears here.",
    ),
  );
}

/** @param {Status} status @param {URLSearchParams} query */
export async function overview(status, query) {
  const age = duration(serverNow() - instant(status.started_at));
  const [requests, ...apps] = await Promise.all([
    requestsCard(null, query),
    ...status.apps.map(appCard),
  ]);
  return [
    html(
      "div",
      { class: "title" },
      html("h1", {}, "Overview"),
      html("span", { class: "muted" }, `Sakia ${status.version}, up for ${age}`),
    ),
    figures(status),
    ...(status.nodes.some((node) => node.cluster) ? [nodesCard(status.nodes)] : []),
    ...treeCards(status),
    ...(apps.length > 0 ? apps : [firstSteps()]),
    requests,
  ];
}
