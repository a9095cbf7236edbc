// Times against the clock, on a logarithmic scale.
import { html, svg } from "./dom.js";
import { time, timeOfDay } from "./format.js";

const [width, height, left, top, bottom] = [400, 130, 48, 8, 110];

/** Each line is `{ name, style, points }`, and each point `[time, microseconds]`. */
export function chart(allLines, from, to) {
  const lines = allLines.filter((line) => line.points.length > 0);
  if (lines.length === 0) return html("p", { class: "quiet no-chart" }, "Nothing in the last two minutes.");
  const powers = lines.flatMap((line) => line.points.map(([, value]) => Math.log10(Math.max(value, 0.1))));
  const lowest = Math.floor(Math.min(...powers));
  const highest = Math.max(Math.ceil(Math.max(...powers)), lowest + 1);
  const x = (at) => (left + ((at - from) / Math.max(to - from, 1)) * (width - left - 4)).toFixed(1);
  const y = (value) => (bottom - ((Math.log10(Math.max(value, 0.1)) - lowest) / (highest - lowest)) * (bottom - top)).toFixed(1);
  const step = Math.ceil((highest - lowest) / 4);
  const ticks = Array.from({ length: Math.floor((highest - lowest) / step) + 1 }, (_, index) => 10 ** (highest - index * step));

  // A dot for each point, since a lone one makes no line.
  const path = ({ style, points }) => points.map(([at, value], index) =>
    `${index === 0 || style === "max" ? "M" : "L"}${x(at)} ${y(value)}h0`).join("");
  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" },
      svg("title", {}, lines.map((line) => line.name).join(", ")),
      ticks.map((tick) => [svg("path", { class: "grid", d: `M${left} ${y(tick)}H${width}` }),
        svg("text", { "x": left - 6, "y": y(tick), "dy": 3, "text-anchor": "end" }, time(tick))]),
      svg("text", { x: left, y: height - 4 }, timeOfDay(from).slice(0, 8)),
      svg("text", { "x": width, "y": height - 4, "text-anchor": "end" }, timeOfDay(to).slice(0, 8)),
      lines.map((line) => svg("path", { class: `plot ${line.style}`, d: path(line) })).reverse()),
    html("div", { class: "legend" }, lines.map((line) => html("span", { class: `stroke ${line.style}` }, line.name))),
  ];
}
