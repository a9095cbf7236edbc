// Puts a map in rows, with callers above those that they call. It goes by the shape alone, so nothing moves with rates.

export const box = { env: { width: 150, height: 48 }, group: { width: 132, height: 30 } };
export const sizeOf = (node) => (node.kind === "env" ? box.env : box.group);

const mostInRow = 6;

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

function rowsOf(nodes, edges) {
  const isLinked = (node) => edges.some((edge) => edge.from === node || edge.to === node);
  const depths = new Map();
  const layers = [];
  for (const node of sorted(nodes.filter(isLinked), edges)) {
    const above = edges.filter((edge) => edge.to === node && depths.has(edge.from));
    depths.set(node, Math.max(-1, ...above.map((edge) => depths.get(edge.from))) + 1);
    layers[depths.get(node)] = [node, ...(layers[depths.get(node)] ?? [])];
  }
  layers.push(nodes.filter((node) => !isLinked(node)));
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

/** Each row is ordered by where its neighbours are, and then pushed apart. */
function spread(rows, edges, gap) {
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
    for (const item of row) item.x -= shift;
  };
  for (const row of rows) place(row, -1);
  for (const row of rows.toReversed()) place(row, 1);
  for (const row of rows) place(row, -1);
}

/** Sets `x` and `y` of each node, and of each edge's `way`. Returns the bounds. */
export function layOut({ nodes, edges }, width, height) {
  const rows = rowsOf(nodes, edges);
  addBends(rows, edges, edges.length <= 30 ? 90 : 0);
  const widest = Math.max(...rows.map((row) => row.length));
  spread(rows, edges, Math.max(16, Math.min(130, (width - 120) / widest - box.env.width)));
  const pitch = Math.max(96, Math.min(150, (height - 110) / Math.max(1, rows.length - 1)));
  const items = rows.flat();
  for (const item of items) item.y = item.row * pitch;
  const left = Math.min(...items.map((item) => item.x - item.width / 2)) - 40;
  const right = Math.max(...items.map((item) => item.x + item.width / 2)) + 40;
  return { x: left, y: -44, width: right - left, height: (rows.length - 1) * pitch + 88 };
}
