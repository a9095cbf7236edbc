// One message, what it led to, and their bodies.
import { get, messagesLink } from "./api.js";
import { byId, classes, html, show, svg } from "./dom.js";
import { count, indented, time } from "./format.js";

const panel = byId("waterfall");
let shown = null;
let chosen = 0;

function body(title, message) {
  const text = message.body === null ? `${count(message.bytes)} bytes, which are not kept` : indented(message.body);
  return html("div", { class: classes({ bad: message.failed }) }, html("h3", {}, title),
    message.headers && html("pre", { class: "quiet" }, `headers ${indented(message.headers)}`), html("pre", {}, text));
}

function row({ message, answer, depth }, index, start, length) {
  const percent = (microseconds) => `${Math.max(0, (100 * microseconds) / length)}%`;
  const taken = answer ? answer.time_us - message.time_us : 0;
  const state = classes({ span: true, chosen: index === chosen, bad: message.failed || answer?.failed, instant: !answer });
  const outcome = message.kind === "ask" ? "no answer seen" : message.kind;
  return html("button", { "class": state, "type": "button", "data-index": index, "data-depth": depth },
    html("span", { class: "title" }, "\u2003".repeat(Math.min(depth, 12)), html("b", {}, message.type), " ",
      html("span", { class: "quiet" }, message.to)),
    svg("svg", {}, svg("rect", { x: percent(message.time_us - start), width: percent(taken), y: 3, height: 12, rx: 2 })),
    html("span", { class: "figure" }, answer ? time(taken) : outcome));
}

function draw() {
  const { spans, is_inferred: isInferred, is_cut: isCut } = shown;
  const close = html("button", { "type": "button", "data-close": "" }, "Close");
  if (spans.length === 0)
    return show(panel, html("div", { class: "heading" }, "That message is no longer kept. Pause first, when they come this fast.", close));
  const first = spans[0].message;
  const length = Math.max(1, ...spans.map(({ message, answer }) => (answer ?? message).time_us - first.time_us));
  const { message, answer } = spans[chosen];
  show(panel,
    html("div", { class: "heading" },
      html("h2", {}, `${first.type} from ${first.from}`),
      isInferred
        ? html("span", { class: "quiet" }, "It has no trace, so this goes by senders and times.")
        : html("a", { href: messagesLink({ trace: first.trace }) }, `trace ${first.trace}`),
      isCut && html("span", { class: "quiet" }, `Only the first ${spans.length}.`),
      close),
    html("div", { class: "spans" }, spans.map((span, index) => row(span, index, first.time_us, length))),
    html("div", { class: "bodies" }, body(message.kind, message), answer && body(answer.kind, answer)));
}

export async function openWaterfall(number) {
  shown = await get("waterfall", { number });
  chosen = 0;
  panel.hidden = false;
  draw();
}

export function closeWaterfall() {
  panel.hidden = true;
}

panel.addEventListener("click", ({ target }) => {
  if (target.closest("[data-close]")) return closeWaterfall();
  const index = target.closest("[data-index]")?.dataset.index;
  if (index === undefined) return;
  chosen = Number(index);
  draw();
});
