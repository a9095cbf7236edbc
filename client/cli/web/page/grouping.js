// Folds a large map until it can be read: first those of like names, then those that run the same code, then the quiet.

const fewNodes = 20;
const mostNodes = 35;

export const isTroubled = (node) => Boolean(node.error) || node.stuck > 0 || node.stall_us > 0;

export function byUrgency(one, other) {
  const rank = (node) => [Number(Boolean(node.error)), node.stuck, node.stall_us, Number(node.error_rate > 0)];
  const [mine, theirs] = [rank(one), rank(other)];
  const place = mine.findIndex((value, index) => value !== theirs[index]);
  return place >= 0 ? theirs[place] - mine[place] : one.name.localeCompare(other.name, "en", { numeric: true });
}

function stemOf({ kind, name }) {
  const stem = name.replace(/([-_.#][a-z]*)?\d.*$/, (tail) => (/^[-_.#]/.test(tail) ? `${tail[0]}*` : "*"));
  return stem === name && kind === "topic" ? name.replace(/\..*/, ".*") : stem;
}

function merged(name, parts) {
  const sum = (field) => parts.reduce((total, part) => total + part[field], 0);
  return {
    ...parts[0],
    name,
    members: parts.flatMap((part) => part.members),
    rate: sum("rate"),
    posted_rate: sum("posted_rate"),
    error_rate: sum("error_rate"),
    queued: sum("queued"),
    stuck: sum("stuck"),
    stall_us: Math.max(...parts.map((part) => part.stall_us)),
    error: parts.find((part) => part.error)?.error,
  };
}

/** Merges those of one kind to which `nameOf` gives the same name. */
function fold(nodes, nameOf) {
  const groups = new Map();
  for (const node of nodes) {
    const name = nameOf(node);
    const key = name === null ? node : `${node.kind} ${name}`;
    if (!groups.has(key)) groups.set(key, { name, parts: [] });
    groups.get(key).parts.push(node);
  }
  return [...groups.values()].map(({ name, parts }) => (parts.length > 1 ? merged(name, parts) : parts[0]));
}

/** Gives nodes with an `id` and `members`, and edges between those. */
export function grouped(map) {
  let nodes = map.nodes.map((node, place) => ({ ...node, members: [place] }));
  if (nodes.length > fewNodes) nodes = fold(nodes, stemOf);
  if (nodes.length > mostNodes) nodes = fold(nodes, (node) => (node.classes.length > 0 ? node.classes.join(", ").replace(/\w+::/g, "") : null));
  if (nodes.length > mostNodes) {
    // By orders of magnitude, so that the choice does not change with every refresh.
    const weight = (node) => (isTroubled(node) ? 99 : Math.floor(Math.log10(1 + node.rate + node.posted_rate)) + Math.log2(node.members.length));
    const kept = new Set([...nodes].sort((one, other) => weight(other) - weight(one)).slice(0, mostNodes - 3));
    nodes = fold(nodes, (node) => (kept.has(node) ? null : `other ${node.kind}s`));
  }

  const nodeAt = [];
  for (const node of nodes) {
    node.id = `${node.kind} ${node.name}`;
    for (const place of node.members) nodeAt[place] = node;
  }
  const edges = new Map();
  for (const edge of map.edges) {
    const [from, to] = [nodeAt[edge.from], nodeAt[edge.to]];
    const id = `${from.id}\n${to.id}`;
    if (!edges.has(id)) edges.set(id, { id, from, to, rate: 0, error_rate: 0, routes: new Set() });
    const whole = edges.get(id);
    whole.rate += edge.rate;
    whole.error_rate += edge.error_rate;
    for (const route of edge.routes) whole.routes.add(route);
  }
  const byId = (one, other) => one.id.localeCompare(other.id, "en", { numeric: true });
  return { nodes: nodes.sort(byId), edges: [...edges.values()].filter((edge) => edge.from !== edge.to).sort(byId) };
}
