// A cluster's tree, and who holds which collection.

import { html } from "./dom.js";
import { duration, size } from "./format.js";
import { card, table } from "./parts.js";

/** @import { App, ClusterNode, Status } from "./types.js" */

/** Each with its depth, and after its parent. @param {ClusterNode[]} nodes */
function fromTheTop(nodes) {
  /** @type {Map<ClusterNode, number>} */
  const depths = new Map();
  /** @param {ClusterNode} node @param {number} depth */
  const visit = (node, depth) => {
    if (depths.has(node)) return;
    depths.set(node, depth);
    for (const other of nodes) if (other.position?.parent === node.name) visit(other, depth + 1);
  };
  const names = new Set(nodes.map((node) => node.name));
  const tops = nodes.filter((node) => !names.has(node.position?.parent ?? ""));
  // The others too, in case their parents go round in a circle.
  for (const node of [...tops, ...nodes]) visit(node, 0);
  return [...depths];
}

/** @param {string} node @param {App[]} apps */
function heldBy(node, apps) {
  return apps.flatMap((app) =>
    (app.collections ?? [])
      .filter(({ holders }) => holders.includes(node))
      .map(({ name, leader, bytes }) => ({
        text: `${app.name}/${name}${leader === node ? " (leader)" : ""}`,
        bytes,
      })),
  );
}

/** None for a flat cluster. @param {Status} status */
export function treeCards({ nodes, apps }) {
  if (!nodes.some((node) => node.position?.parent)) return [];
  const rows = fromTheTop(nodes).map(([{ name, position }, depth]) => {
    const held = heldBy(name, apps);
    const used = size(held.reduce((sum, each) => sum + each.bytes, 0));
    const branch = depth > 0 ? `${"\u2003".repeat(depth - 1)}└\u2002` : "";
    return {
      key: name,
      cells: [
        html("span", {}, branch, html("bdi", {}, name)),
        position?.parent && duration(position.latency_us / 1000),
        typeof position?.storage === "number" ? `${used} of ${size(position.storage)}` : used,
        held.map((each) => each.text).join(", "),
      ],
    };
  });
  const columns = { Node: "name", Link: "number", Storage: "number", Holds: "rest" };
  return [card("tree", ["Tree"], table(columns, rows))];
}
