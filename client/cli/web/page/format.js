// Numbers and JSON for people to read.

const digits = (value) => String(Number(value.toPrecision(3)));

export function count(value) {
  if (value === null || value === undefined) return "–";
  if (value >= 999500) return `${digits(value / 1e6)}M`;
  if (value >= 999.5) return `${digits(value / 1e3)}k`;
  return value >= 9.95 ? String(Math.round(value)) : String(Number(value.toFixed(1)));
}

export const rate = (value) => (value === null || value === undefined ? "–" : `${count(value)}/s`);

export function time(microseconds) {
  if (microseconds === null || microseconds === undefined) return "–";
  if (microseconds >= 999500) return `${digits(microseconds / 1e6)} s`;
  return microseconds >= 999.5 ? `${digits(microseconds / 1e3)} ms` : `${digits(microseconds)} µs`;
}

export function timeOfDay(microseconds) {
  const date = new Date(microseconds / 1000);
  return Number.isNaN(date.getTime()) ? "?" : date.toISOString().slice(11, 23);
}

export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const shortened = (text, length) =>
  (text.length > length ? `${text.slice(0, length - 8)}…${text.slice(-7)}` : text);

/** Indents it without parsing it, which would round long integers. */
export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[[^[\]{}"]*\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + line();
    if (token === "}" || token === "]") return line() + token;
    return token === ":" ? ": " : token;
  });
}
