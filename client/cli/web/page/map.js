// The map, and the lists beside it.
import { envLink, messagesLink } from "./api.js";
import { byId, classes, html, show, svg } from "./dom.js";
import { count, plural, rate, shortened, time } from "./format.js";
import { byUrgency, grouped, isTroubled } from "./grouping.js";
import { layOut, sizeOf } from "./layout.js";

const mostLabels = 30;
const routes = ["shared memory", "direct", "broker"];

let shown = null;
let focus = null;

const stateOf = (node) => classes({ bad: isTroubled(node), warning: !isTroubled(node) && node.error_rate > 0 });

function summaryOf(node) {
  if (node.error) return "no answer";
  if (node.stuck > 0) return `${node.stuck} stuck`;
  if (node.stall_us > 0) return `stalled ${time(node.stall_us)}`;
  if (node.error_rate > 0) return `${rate(node.rate)} · ${count(node.error_rate)} failing`;
  if (node.rate === 0 && node.posted_rate > 0 && node.queued === 0) return `sends ${rate(node.posted_rate)}`;
  return node.queued > 9 ? `${rate(node.rate)} · ${count(node.queued)} queued` : rate(node.rate);
}

function linkOf(node) {
  if (node.kind === "env") return node.members.length > 1 ? `#/?${new URLSearchParams({ group: node.id })}` : envLink(node.name);
  if (node.kind === "topic") return messagesLink({ to: `/topics/${node.members.length > 1 ? "*" : node.name}` });
  const { nodes, edges } = shown.overview.map;
  const envs = edges.filter((edge) => node.members.includes(edge.from)).map((edge) => nodes[edge.to].name);
  return messagesLink({ with: envs.slice(0, 100).join(" ") });
}

function drawNode(node, isDimmed) {
  const { width, height } = sizeOf(node);
  const isEnv = node.kind === "env";
  const isGroup = node.members.length > 1;
  const name = isGroup ? `${shortened(node.name, 13)} ×${node.members.length}` : shortened(node.name, 17);
  const frame = (shift) =>
    svg("rect", { x: shift - width / 2, y: shift - height / 2, width, height, rx: { env: 9, service: 15, topic: 3 }[node.kind] });
  return svg("a", {
    "href": linkOf(node),
    "class": `node ${node.kind} ${stateOf(node)} ${classes({ dimmed: isDimmed })}`,
    "data-id": node.id,
    "transform": `translate(${node.x} ${node.y})`,
  },
  svg("title", {}, `${node.kind} ${node.name}: ${node.error ?? summaryOf(node)}`),
  isGroup && frame(4),
  frame(0),
  svg("text", { class: "name", y: isEnv ? -3 : 4.5 }, name),
  isEnv && svg("text", { class: "summary", y: 14 }, summaryOf(node)));
}

/** Edges leave and reach a node side by side, in the order of where they go. */
function pointsOf(edge, edges) {
  const port = (node, next) => {
    const neighbour = (other) => (other.from === node ? other.way[1] : other.way.at(-2));
    const side = Math.sign(next.y - node.y);
    const fellows = edges
      .filter((other) => (other.from === node || other.to === node) && Math.sign(neighbour(other).y - node.y) === side)
      .sort((one, other) => neighbour(one).x - neighbour(other).x);
    const { width, height } = sizeOf(node);
    const pitch = Math.min(26, (width - 40) / fellows.length);
    return { x: node.x + (fellows.indexOf(edge) - (fellows.length - 1) / 2) * pitch, y: node.y + side * (height / 2 + 1) };
  };
  return [port(edge.from, edge.way[1]), ...edge.way.slice(1, -1), port(edge.to, edge.way.at(-2))];
}

function drawEdge(edge, points, isDimmed) {
  const curves = points.slice(1).map(({ x, y }, index) => {
    const middle = (points[index].y + y) / 2;
    return `C${points[index].x} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  const d = `M${points[0].x} ${points[0].y}${curves.join("")}`;
  const end = points.at(-1);
  const back = end.y >= points[0].y ? -7 : 7;
  const route = routes.findLast((each) => edge.routes.has(each)) ?? "none";
  const state = classes({ failing: edge.error_rate > 0, idle: edge.rate === 0, dimmed: isDimmed });
  return svg("g", { class: `edge ${route.replace(" ", "-")} ${state}` },
    svg("title", {}, `${edge.from.name} → ${edge.to.name}: ${rate(edge.rate)}, ${count(edge.error_rate)} failing`),
    svg("path", { "class": "line", d, "stroke-width": 1.5 + Math.round(Math.log10(1 + edge.rate)) }),
    edge.rate > 0 && svg("path", { class: "flow", d }),
    svg("path", { class: "head", d: `M${end.x} ${end.y}l-5 ${back}h10z` }));
}

/** At the middle of its edge, or as near to that as the labels in `taken` allow. */
function drawLabel(edge, points, taken) {
  const [start, end] = points.length > 2 ? points.slice(1) : points;
  const at = (part) => ({
    x: start.x + (end.x - start.x) * part * part * (3 - 2 * part),
    y: start.y + (end.y - start.y) * part * (1.5 - 1.5 * part + part * part),
  });
  const places = (points.length > 2 ? [0, 0.3, 0.5] : [0.5, 0.3, 0.7, 0.2, 0.8]).map(at);
  places.push(...[-80, 80].map((shift) => ({ x: places[0].x + shift, y: places[0].y })));
  const isFree = (place) => taken.every((other) => Math.abs(other.x - place.x) > 76 || Math.abs(other.y - place.y) > 24);
  const { x, y } = places.find(isFree) ?? places[0];
  taken.push({ x, y });
  return svg("g", { class: "label", transform: `translate(${x} ${y})` },
    svg("text", { y: edge.routes.size > 0 ? -2 : 4 }, rate(edge.rate),
      edge.error_rate > 0 && svg("tspan", { class: "failures" }, ` ✕${count(edge.error_rate)}`)),
    svg("text", { class: "route", y: 10 }, edge.routes.size > 1 ? "mixed routes" : [...edge.routes].join()));
}

function drawMap() {
  const { graph, bounds } = shown;
  if (graph.nodes.length === 0) {
    return html("div", { class: "empty" }, html("h1", {}, "Nobody is on the bus"),
      html("p", {}, "Envs show here as soon as they connect. To see one, run"),
      html("code", {}, `askbus echo --name demo --broker ${shown.overview.source.split(" ")[0]}`));
  }
  const hasFocus = graph.nodes.some((node) => node.id === focus);
  const isNear = (edge) => !hasFocus || edge.from.id === focus || edge.to.id === focus;
  const near = new Set(graph.edges.filter(isNear).flatMap((edge) => [edge.from, edge.to]));
  const points = new Map(graph.edges.map((edge) => [edge, pointsOf(edge, graph.edges)]));
  const labelled = graph.edges.filter((edge) =>
    isNear(edge) && edge.rate + edge.error_rate > 0 && (hasFocus || graph.edges.length <= mostLabels || edge.error_rate > 0));
  const taken = [];
  const key = (name, text) => html("span", { class: name }, text);
  return [
    html("div", { class: "canvas" },
      svg("svg", { viewBox: `${bounds.x} ${bounds.y} ${bounds.width} ${bounds.height}`, width: bounds.width, height: bounds.height },
        svg("g", {}, graph.edges.map((edge) => drawEdge(edge, points.get(edge), !isNear(edge)))),
        svg("g", {}, graph.nodes.map((node) => drawNode(node, hasFocus && !near.has(node) && node.id !== focus))),
        svg("g", {}, labelled.map((edge) => drawLabel(edge, points.get(edge), taken))))),
    html("div", { class: "legend" }, key("box env", "env"), key("box service", "service"), key("box topic", "topic"),
      routes.map((route) => key(`stroke ${route.replace(" ", "-")}`, route)), key("stroke failing", "failing")),
  ];
}

function drawEnvs() {
  const { graph, overview, group } = shown;
  const search = byId("search").value.trim().toLowerCase();
  const members = graph.nodes.find((node) => node.id === group)?.members;
  const envs = overview.map.nodes.filter((node, place) =>
    node.kind === "env" && node.name.toLowerCase().includes(search) && (members?.includes(place) ?? true));
  show(byId("envs"),
    members && html("a", { class: "item quiet", href: "#/" }, `Only ${plural(members.length, "env")}. Show all`),
    envs.sort(byUrgency).map((node) => html("a", { class: `item ${stateOf(node)}`, href: envLink(node.name) },
      html("span", { class: "title" }, node.name), html("span", { class: "figure" }, summaryOf(node)))));
}

function drawSuspect({ env, handler }) {
  return html("a", { class: `item suspect ${classes({ bad: handler.is_slow })}`, href: envLink(env) },
    html("span", { class: "title" }, handler.type),
    html("span", { class: "figure" }, time(handler.slowest.own_us)),
    html("span", { class: "place" }, env + handler.slowest.path));
}

/** With `group`, the list has only the envs of that node. */
export function showMap(overview, group) {
  const graph = grouped(overview.map);
  shown = { overview, group, graph, bounds: layOut(graph, byId("map").clientWidth, byId("map").clientHeight - 40) };
  show(byId("map"), drawMap());
  show(byId("slowest"), overview.slowest.map(drawSuspect),
    overview.slowest.length === 0 && html("p", { class: "quiet" }, "None has run in the last minute."));
  drawEnvs();
}

function focusOn({ target }) {
  const id = target.closest(".node")?.dataset.id ?? null;
  if (id === focus || !shown) return;
  focus = id;
  show(byId("map"), drawMap());
}

for (const name of ["pointerover", "pointerleave", "focusin"]) byId("map").addEventListener(name, focusOn);
byId("search").addEventListener("input", () => shown && drawEnvs());
