// One env: what is stuck, its latencies, its endpoints and its dead letters.
import { envLink, messagesLink } from "./api.js";
import { chart } from "./chart.js";
import { byId, classes, html, show, table } from "./dom.js";
import { count, plural, rate, time } from "./format.js";

const mostCharts = 24;
const mostEndpoints = 200;

const section = (title, body) => html("section", {}, html("h2", {}, title), body);
const figure = (name, value, state) => html("div", { class: state }, html("dt", {}, name), html("dd", {}, value));

function lineOf(points, name, style, which, field) {
  const measured = points.filter((point) => point.times[which]);
  return { name, style, points: measured.map((point) => [point.time_us, point.times[which][field]]) };
}

function card(detail, latency, which, isCapture) {
  const { endpoint_class: itsClass, type, recent, slowest } = latency;
  const points = detail.charts.find((each) => each.endpoint_class === itsClass && each.type === type)?.points ?? [];
  const isHandler = which === "handler";
  const isSlow = isHandler && latency.is_slow;
  const lines = [lineOf(points, "p50", "p50", which, "p50_us"), lineOf(points, "p99", "p99", which, "p99_us"),
    lineOf(points, "max", "max", which, "max_us"), lineOf(isHandler ? points : [], "inbox p99", "inbox", "inbox", "p99_us")];
  return html("article", { class: `card ${classes({ bad: isSlow })}` },
    html("h3", {}, html("span", { class: "title" }, type), html("span", { class: "quiet" }, itsClass || "the program's own threads")),
    html("dl", {},
      figure("rate", rate(isHandler ? latency.handled_rate : latency.asked_rate)),
      figure("p50", time(recent[which]?.p50_us)),
      figure("p99", time(recent[which]?.p99_us)),
      isHandler && !isCapture && figure("inbox p99", time(recent.inbox?.p99_us)),
      isHandler && figure("slowest", time(slowest?.own_us), isSlow && "bad")),
    chart(lines, detail.from_us, detail.to_us),
    isSlow && html("p", { class: "verdict" }, `${slowest.path} took ${time(slowest.own_us)}`,
      isCapture ? " to answer." : ` of its own, ${Math.round(slowest.age / 1000)} s ago.`));
}

function cards(title, detail, which, isCapture) {
  const all = detail.report.latencies.filter((each) => each.recent[which] || (which === "handler" && each.slowest));
  // Only the slow are ranked, so that the rest keep their places.
  const quick = all.filter((each) => !each.is_slow).slice(0, mostCharts);
  quick.sort((one, other) => `${one.endpoint_class} ${one.type}`.localeCompare(`${other.endpoint_class} ${other.type}`));
  const chosen = [...all.filter((each) => each.is_slow), ...quick].slice(0, mostCharts);
  return all.length > 0 && section(title + (all.length > mostCharts ? `: the slowest ${mostCharts} of ${all.length}` : ""),
    html("div", { class: "cards" }, chosen.map((each) => card(detail, each, which, isCapture))));
}

function stuck(report) {
  const rows = report.endpoints.flatMap((endpoint) => endpoint.stuck.map((work) => ({
    state: "bad",
    cells: [endpoint.path, work.what, time(work.age * 1000), work.awaits || "nothing: it is in its own code"],
  })));
  return rows.length > 0 && section("Stuck", table(["Endpoint", "At", "#For", "Awaits"], rows));
}

function endpoints(report) {
  const weight = (each) => each.stuck.length * 1e12 + each.queued + each.unanswered;
  const all = [...report.endpoints];
  if (all.length > mostEndpoints) all.sort((one, other) => weight(other) - weight(one));
  const rows = all.slice(0, mostEndpoints).map((each) => ({
    state: classes({ bad: each.stuck.length > 0, warning: each.error_rate > 0 }),
    cells: [html("a", { href: messagesLink({ with: report.name + each.path }) }, each.path), each.endpoint_class ?? "",
      rate(each.handled_rate), count(each.queued), count(each.unanswered), rate(each.error_rate), count(each.handled)],
  }));
  const title = rows.length < report.endpoint_count ? `Endpoints: ${rows.length} of ${count(report.endpoint_count)}` : "Endpoints";
  return rows.length > 0 && section(title, table(["Path", "Class", "#Rate", "#Queued", "#Open", "#Errors", "#Handled"], rows));
}

function deadLetters(report, isCapture) {
  const rows = report.dead_letters.map((each) =>
    ({ cells: [each.reason, each.type, each.target, count(each.count), isCapture ? "–" : time(each.age * 1000)] }));
  return rows.length > 0 && section("Dead letters", table(["Reason", "Type", "Target", "#Count", "#Ago"], rows));
}

function hosted(report) {
  const rows = report.entities.map((each) => ({
    state: each.trouble && "bad",
    cells: [each.service, `${each.shards.length} of ${each.shard_count}`, count(each.active), each.trouble],
  }));
  return rows.length > 0 && section("Entities", table(["Service", "#Shards", "#In memory", "Trouble"], rows));
}

function sessions(report) {
  const rows = report.sessions.map((each) => ({ cells: [html("a", { href: envLink(each.env) }, each.env), each.route] }));
  return rows.length > 0 && section(plural(rows.length, "session"), table(["With", "Route"], rows));
}

/** `detail` is null for an env that is not there. */
export function showEnv(name, detail, isCapture) {
  const report = detail?.report;
  const heading = html("div", { class: "heading" }, html("h1", {}, html("a", { href: "#/" }, "Map"), " / ", name),
    html("a", { class: "button", href: messagesLink({ with: name }) }, "Its messages"));
  if (!report || report.error)
    return show(byId("env-view"), heading, html("p", { class: "verdict" }, report?.error ?? "It is not on the bus."));
  const tiles = html("dl", { class: "tiles" },
    figure("Handled", rate(report.handled_rate)),
    figure("Errors", rate(report.error_rate), report.error_rate > 0 && "warning"),
    figure("Dead letters", count(report.stats.dead_letters)),
    !isCapture && [figure("Queued", count(report.queued)),
      figure("Asks open", count(report.stats.pending_asks)),
      figure("Asks failing", rate(report.failed_ask_rate), report.failed_ask_rate > 0 && "warning"),
      figure("Bytes in, out", `${count(report.bytes_received_rate)}, ${rate(report.bytes_sent_rate)}`)]);
  show(byId("env-view"), heading, tiles, stuck(report),
    cards(isCapture ? "Time to answer" : "Time in handlers", detail, "handler", isCapture),
    endpoints(report), deadLetters(report, isCapture), cards("Waiting for answers", detail, "wait", isCapture),
    hosted(report), sessions(report));
}
