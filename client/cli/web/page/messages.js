// The tap's messages. The server taps only while this keeps asking for them.
import { Refusal, get, messagesLink, repeat } from "./api.js";
import { byId, classes, html, show } from "./dom.js";
import { count, plural, time, timeOfDay } from "./format.js";
import { closeWaterfall, openWaterfall } from "./waterfall.js";

const mostRows = 300;
const [form, rows] = [byId("filters"), byId("rows")];

let search = null; // What is being looked for, and how far. Null while another view is open.
let isCapture = false;
let isPaused = false;

const filters = () => Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()]).filter(([, text]) => text));

function rowOf(message) {
  return html("tr", { "data-number": message.number, "class": classes({ bad: message.failed }), "tabindex": 0 },
    html("td", { class: "quiet" }, timeOfDay(message.time_us)),
    html("td", {}, html("span", { "class": "kind", "data-kind": message.kind }, message.kind)),
    [message.from, message.to, message.type].map((text) => html("td", { title: text }, text)),
    html("td", { class: "number" }, message.latency_us === null ? "" : time(message.latency_us)),
    html("td", { class: "body" }, message.body ?? `(${count(message.bytes)} bytes)`));
}

function showNotes() {
  let state = search.isAttached ? "Tapping. Pairs on a shortcut stay on the broker meanwhile." : "Attaching…";
  if (isPaused) state = "Paused. Nothing is tapped.";
  if (isCapture) state = `${plural(rows.childElementCount, "message")} shown.`;
  const note = (style, text) => html("span", { class: style }, text);
  show(byId("notes"), search.refusal ? note("bad", search.refusal) : note("quiet", state),
    search.dropped > 0 && note("warning", `Too fast to show all: ${plural(search.dropped, "message")} dropped.`),
    search.unread > 0 && note("warning", `${plural(search.unread, "message")} dropped unsearched.`),
    search.remark && note("warning", search.remark));
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
}

async function fetchMore() {
  const mine = search;
  try {
    const list = await get("messages", { ...mine.filters, next: mine.next, paused: isPaused ? 1 : "" });
    if (mine !== search || (isPaused && mine.next !== 0)) return;
    Object.assign(mine, { next: list.next, isAttached: list.is_attached, remark: list.remarks.at(-1) ?? mine.remark });
    mine.dropped += list.dropped;
    mine.unread += list.unread;
    if (isCapture) rows.append(...list.rows.map(rowOf));
    else rows.prepend(...list.rows.map(rowOf).reverse());
    while (!isCapture && rows.childElementCount > mostRows) rows.lastChild.remove();
    byId("more").hidden = !list.has_more;
  } catch (error) {
    mine.isAttached = false;
    if (error instanceof Refusal) mine.refusal = error.message;
  }
  if (mine === search) showNotes();
}

const poll = repeat(300, () => search && !search.refusal && (search.next === 0 || !(isPaused || isCapture)) && fetchMore());

// If the server is gone, the header says so.
const stopTapping = () => get("pause").catch(() => null);

function setPaused(pauses) {
  isPaused = pauses;
  showNotes();
  return pauses ? stopTapping() : poll();
}

export function openMessages(parameters, showsCapture) {
  isCapture = showsCapture;
  byId("pause").hidden = isCapture;
  for (const input of form.querySelectorAll("input")) {
    const wanted = parameters.get(input.name) ?? "";
    if (input.value.trim() !== wanted) input.value = wanted;
  }
  search = { filters: filters(), next: 0, dropped: 0, unread: 0 };
  rows.replaceChildren();
  showNotes();
  poll();
}

export function closeMessages() {
  if (search) stopTapping();
  search = null;
  isPaused = false;
  closeWaterfall();
}

async function choose(row) {
  if (!row) return;
  rows.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  if (!isCapture) await setPaused(true);
  await openWaterfall(row.dataset.number);
  row.scrollIntoView({ block: "nearest" });
}

let typing = null;
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => search && location.replace(messagesLink(filters())), 250);
});
byId("pause").addEventListener("click", () => {
  if (isPaused) closeWaterfall();
  setPaused(!isPaused);
});
byId("more").addEventListener("click", ({ target }) => {
  target.hidden = true;
  fetchMore();
});
// On the press, since the row may have moved on by the release.
rows.addEventListener("pointerdown", ({ target, button }) => button === 0 && choose(target.closest("tr")));
rows.addEventListener("keydown", ({ target, key }) => key === "Enter" && choose(target.closest("tr")));
