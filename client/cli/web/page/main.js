// Chooses the view by the URL's fragment, and keeps it and the header up to date.
import { get, repeat } from "./api.js";
import { byId, html, show } from "./dom.js";
import { showEnv } from "./env.js";
import { plural, rate } from "./format.js";
import { showMap } from "./map.js";
import { closeMessages, openMessages } from "./messages.js";

let opened = null; // The fragment that the views are set to.

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  return { view: ["env", "messages"].includes(path) ? path : "map", parameters: new URLSearchParams(query) };
}

function showStatus(state, text, trouble) {
  byId("status").className = state;
  byId("status").textContent = text;
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble;
  document.body.classList.toggle("stale", state === "down");
}

function showHeader({ map, source, trouble, is_capture: isCapture }) {
  const envs = map.nodes.filter((node) => node.kind === "env");
  const total = (field) => envs.reduce((sum, node) => sum + node[field], 0);
  show(byId("totals"), html("span", {}, plural(envs.length, "env")), html("span", {}, `${rate(total("rate"))} handled`),
    total("error_rate") > 0 && html("span", { class: "warning" }, `${rate(total("error_rate"))} failing`));
  if (isCapture) showStatus("capture", source, trouble);
  else showStatus(trouble ? "down" : "live", source, trouble);
}

function open({ view, parameters }, isCapture) {
  for (const each of ["map", "env", "messages"]) byId(`${each}-view`).hidden = each !== view;
  byId("map-tab").classList.toggle("chosen", view !== "messages");
  byId("messages-tab").classList.toggle("chosen", view === "messages");
  if (view === "messages") openMessages(parameters, isCapture);
  else closeMessages();
}

const refresh = repeat(1000, async () => {
  const fragment = location.hash;
  const place = route();
  const env = place.view === "env" ? place.parameters.get("name") ?? "" : "";
  let overview, detail;
  try {
    [overview, detail] = await Promise.all([get("overview", { env }), env ? get("env", { name: env }) : null]);
  } catch {
    return showStatus("down", "no connection", "askbus web does not answer. If it has been restarted, open its new URL.");
  }
  showHeader(overview);
  if (opened !== fragment) open(place, overview.is_capture);
  opened = fragment;
  if (place.view === "map") showMap(overview, place.parameters.get("group"));
  if (place.view === "env") showEnv(env, detail, overview.is_capture);
});

window.addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
