// Puts a map in rows, with callers above those that they call. It goes by the shape alone, so nothing moves with rates.

export const box = { env: { width: 150, height: 48 }, group: { width: 132, height: 30 } };
export const sizeOf = (node) => (node.kind === "env" ? box.env : box.group);

const mostInRow = 5;

/** Callers first. An edge that closes a cycle then points backwards. */
function sorted(nodes, edges) {
  const order = [];
  const seen = new Set();
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const edge of edges.filter(({ from }) => from === node)) visit(edge.to);
    order.unshift(node);
  };
  const isCalled = (node) => edges.some((edge) => edge.to === node);
  [...nodes.filter((node) => !isCalled(node)), ...nodes].forEach(visit);
  return order;
}

/** The parts that no edge joins. */
function islandsOf(nodes, edges) {
  const islands = new Map(nodes.map((node) => [node, [node]]));
  for (const { from, to } of edges) {
    const joined = [...new Set([...islands.get(from), ...islands.get(to)])];
    for (const node of joined) islands.set(node, joined);
  }
  return [...new Set(islands.values())].map((members) =>
    ({ nodes: nodes.filter((node) => members.includes(node)), edges: edges.filter((edge) => members.includes(edge.from)) }));
}

function rowsOf(nodes, edges) {
  const depths = new Map();
  const layers = [];
  for (const node of sorted(nodes, edges)) {
    const above = edges.filter((edge) => edge.to === node && depths.has(edge.from));
    depths.set(node, Math.max(-1, ...above.map((edge) => depths.get(edge.from))) + 1);
    node.depth = depths.get(node);
    layers[depths.get(node)] = [node, ...(layers[depths.get(node)] ?? [])];
  }
  return layers.flatMap((layer) => {
    const length = Math.ceil(layer.length / Math.ceil(layer.length / mostInRow));
    return layer.flatMap((_, index) => (index % length === 0 ? [layer.slice(index, index + length)] : []));
  });
}

/** Gives each edge its `way`: its ends, and a bend in each row between them, so that it runs behind no node. */
function addBends(rows, edges, width) {
  for (const [index, row] of rows.entries()) {
    for (const node of row) Object.assign(node, { row: index, width: sizeOf(node).width });
  }
  for (const edge of edges) {
    const step = Math.sign(edge.to.row - edge.from.row);
    edge.way = [edge.from];
    for (let row = edge.from.row + step; row !== edge.to.row; row += step) {
      edge.way.push({ row, width });
      rows[row].push(edge.way.at(-1));
    }
    edge.way.push(edge.to);
  }
}

/** Each row is ordered by where its neighbours are, and then pushed apart as far as `width` allows. */
function spread(rows, edges, gap, width) {
  const links = edges.flatMap(({ way }) => way.slice(1).map((end, index) => [way[index], end]));
  const place = (row, side) => {
    for (const item of row) {
      const others = links.filter((link) => link.includes(item)).flat().filter((end) => end.row === item.row + side);
      item.wanted = others.length > 0 ? others.reduce((sum, end) => sum + end.x, 0) / others.length : item.x ?? 0;
    }
    row.sort((one, other) => one.wanted - other.wanted);
    const room = (one, other) => (one.width + other.width) / 2 + (one.width > 0 && other.width > 0 ? gap : gap / 4);
    row.forEach((item, index) => {
      item.x = index === 0 ? item.wanted : Math.max(item.wanted, row[index - 1].x + room(item, row[index - 1]));
    });
    const shift = row.reduce((sum, item) => sum + item.x - item.wanted, 0) / row.length;
    for (const [index, item] of row.entries())
      item.x = Math.max(item.x - shift, index === 0 ? (item.width - width) / 2 : row[index - 1].x + room(item, row[index - 1]));
    for (const [index, item] of [...row.entries()].reverse()) {
      const next = row[index + 1];
      item.x = Math.min(item.x, next ? next.x - room(item, next) : (width - item.width) / 2);
    }
  };
  for (const row of rows) place(row, -1);
  for (const row of rows.toReversed()) place(row, 1);
  for (const row of rows) place(row, -1);
}

/** Returns its nodes and bends, with the top left corner at 0, and its size. */
function layOutIsland({ nodes, edges }, width, height) {
  const rows = rowsOf(nodes, edges);
  addBends(rows, edges, edges.length <= 14 ? 60 : 0);
  const widest = Math.max(...rows.map((row) => row.length));
  spread(rows, edges, Math.max(16, Math.min(130, width / widest - box.env.width)), width);
  const pitch = Math.max(96, Math.min(140, (height - 110) / Math.max(1, rows.length - 1)));
  const items = rows.flat();
  const left = Math.min(...items.map((item) => item.x - item.width / 2));
  for (const item of items) Object.assign(item, { x: item.x - left, y: item.row * pitch + box.env.height / 2 });
  const right = Math.max(...items.map((item) => item.x + item.width / 2));
  return { items, depth: Math.max(...nodes.map((node) => node.depth)), width: right, height: (rows.length - 1) * pitch + box.env.height };
}

/** Sets `x` and `y` of each node, and of each edge's `way`. The islands go on shelves. Returns the bounds. */
export function layOut({ nodes, edges }, fullWidth, height) {
  const margin = 30;
  const width = Math.max(fullWidth, 700) - 2 * margin;
  const islands = islandsOf(nodes, edges).map((island) => layOutIsland(island, width, height));
  const shelves = [];
  for (const island of islands.sort((one, other) => other.depth - one.depth)) {
    if (shelves.length === 0 || shelves.at(-1).width + margin + island.width > width) shelves.push({ islands: [], width: -margin });
    island.left = shelves.at(-1).width + margin;
    shelves.at(-1).islands.push(island);
    shelves.at(-1).width = island.left + island.width;
  }
  let top = 0;
  for (const shelf of shelves) {
    for (const { items, left } of shelf.islands) {
      for (const item of items) Object.assign(item, { x: item.x + left - shelf.width / 2, y: item.y + top });
    }
    top += Math.max(...shelf.islands.map((island) => island.height)) + margin;
  }
  const widest = Math.max(0, ...shelves.map((shelf) => shelf.width)) + 2 * margin;
  return { x: -widest / 2, y: -margin / 2, width: widest, height: top };
}
