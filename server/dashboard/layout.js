// Places a directed graph in columns, from left to right. It knows nothing of the page.

/**
 * @typedef {{width: number, height: number}} Size
 * @typedef {{x: number, y: number}} Point
 * @typedef {object} Edge
 * @property {number} from
 * @property {number} to
 * @property {number} port How far below its box's top it starts.
 *
 * @typedef {Size & Point & {column: number, before: Box[], after: Box[]}} Box
 * A node, or the place where a long edge passes a column.
 */

const COLUMN_GAP = 44;
const ROW_GAP = 18;
const LANE_GAP = 12;
const MARGIN = 20;
const SWEEPS = 4;

/**
 * Gives each node's column, and the edges that close a cycle. Earlier nodes get to be upstream.
 * @param {number} count
 * @param {Edge[]} edges
 */
function rank(count, edges) {
  const nodes = [...Array(count).keys()];
  const outgoing = nodes.map((node) => edges.filter((edge) => edge.from === node));
  /** @type {Set<Edge>} */
  const backward = new Set();
  /** @type {Set<number>} */
  const seen = new Set();
  /** @type {number[]} */
  const upstreamFirst = [];
  /** @param {number} node */
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const edge of outgoing[node]) {
      if (seen.has(edge.to) && !upstreamFirst.includes(edge.to)) backward.add(edge);
      visit(edge.to);
    }
    upstreamFirst.unshift(node);
  };
  nodes.forEach(visit);

  const forward = outgoing.map((list) => list.filter((edge) => !backward.has(edge)));
  const columns = nodes.map(() => 0);
  for (const node of upstreamFirst) {
    for (const { to } of forward[node]) columns[to] = Math.max(columns[to], columns[node] + 1);
  }
  // A source stands just before what it feeds.
  for (const node of nodes) {
    if (columns[node] > 0 || forward[node].length === 0) continue;
    columns[node] = Math.min(...forward[node].map(({ to }) => columns[to])) - 1;
  }
  return { columns, backward };
}

/** @param {Box} box */
const middle = (box) => box.y + box.height / 2;

/** @param {number[]} numbers */
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/**
 * Orders and moves a column's boxes, so that each is near its neighbours on that side.
 * @param {Box[]} column
 * @param {"before" | "after"} side
 */
function align(column, side) {
  const wishes = column
    .map((box) => ({ box, y: box[side].length > 0 ? mean(box[side].map(middle)) : middle(box) }))
    .sort((a, b) => a.y - b.y);
  let free = -Infinity;
  for (const { box, y } of wishes) {
    box.y = Math.max(y - box.height / 2, free);
    free = box.y + box.height + ROW_GAP;
  }
  const excess = mean(wishes.map(({ box, y }) => middle(box) - y));
  for (const box of column) box.y -= excess;
}

/** Sets the boxes' places, and gives the size of them all. @param {Box[]} boxes */
function place(boxes) {
  const count = boxes.reduce((most, box) => Math.max(most, box.column + 1), 0);
  const columns = [...Array(count).keys()].map((n) => boxes.filter((box) => box.column === n));
  let x = MARGIN;
  for (const column of columns) {
    const width = column.reduce((most, box) => Math.max(most, box.width), 0);
    for (const box of column) Object.assign(box, { x, width });
    x += width + COLUMN_GAP;
  }
  for (let sweep = 0; sweep < SWEEPS; ++sweep) {
    for (const column of columns) align(column, "before");
    for (const column of [...columns].reverse()) align(column, "after");
  }
  for (const column of columns) align(column, "before");
  const top = boxes.reduce((least, box) => Math.min(least, box.y), Infinity);
  for (const box of boxes) box.y += MARGIN - top;
  const bottom = boxes.reduce((most, box) => Math.max(most, box.y + box.height), 0);
  return { width: x - COLUMN_GAP + MARGIN, height: bottom };
}

/** @param {Box[]} way From the edge's start to its end. @param {number} port */
function pathThrough([first, ...rest], port) {
  let at = { x: first.x + first.width, y: first.y + port };
  let path = `M${at.x},${at.y}`;
  for (const box of rest) {
    const half = (at.x + box.x) / 2;
    path += `C${half},${at.y} ${half},${middle(box)} ${box.x - 6},${middle(box)}`;
    at = { x: box === rest.at(-1) ? box.x : box.x + box.width, y: middle(box) };
    path += `H${at.x}`;
  }
  return path;
}

/** Back along a lane below the graph. @param {Box[]} way @param {number} port @param {number} lane */
function pathBack([from, to], port, lane) {
  const [right, left] = [from.x + from.width, to.x];
  return (
    `M${right},${from.y + port}h6q8,0 8,8V${lane - 8}q0,8 -8,8` +
    `H${left - 8}q-8,0 -8,-8V${middle(to) + 8}q0,-8 8,-8H${left}`
  );
}

/**
 * Gives each node's box, which may be wider than asked, and each edge's SVG path.
 * @param {Size[]} nodes At least one.
 * @param {Edge[]} edges
 * @returns {Size & {boxes: (Size & Point)[], paths: string[]}}
 */
export function layOut(nodes, edges) {
  const { columns, backward } = rank(nodes.length, edges);
  /** @type {Box[]} */
  const boxes = [];
  /** @param {Size} size @param {number} column */
  const add = ({ width, height }, column) => {
    boxes.push({ width, height, column, x: 0, y: 0, before: [], after: [] });
    return boxes[boxes.length - 1];
  };
  nodes.forEach((size, node) => add(size, columns[node]));
  const ways = edges.map((edge) => {
    const way = [boxes[edge.from]];
    for (let column = columns[edge.from] + 1; column < columns[edge.to]; ++column) {
      way.push(add({ width: 0, height: 0 }, column));
    }
    way.push(boxes[edge.to]);
    for (let i = 1; i < way.length && !backward.has(edge); ++i) {
      way[i - 1].after.push(way[i]);
      way[i].before.push(way[i - 1]);
    }
    return way;
  });
  const { width, height } = place(boxes);
  let lane = height + (backward.size > 0 ? LANE_GAP : 0);
  const paths = edges.map((edge, i) =>
    backward.has(edge)
      ? pathBack(ways[i], edge.port, (lane += LANE_GAP))
      : pathThrough(ways[i], edge.port),
  );
  return { width, height: lane + MARGIN, boxes: boxes.slice(0, nodes.length), paths };
}
