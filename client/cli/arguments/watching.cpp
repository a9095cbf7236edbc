// tap, ls, top, web and ping.
#include "arguments/parser.hpp"

namespace askbus::cli {
namespace {

void add_filters(const Options& options, Filter& filter) {
  const auto add = [&options](const char* name, const char* form, const char* help, auto& entries, auto parse) {
    return options.values(name, form, help, [&entries, parse](const auto& text) { entries.push_back(parse(text)); })
        ->group("Filters");
  };
  add("--from", "PATTERN", "The sender: ENV, ENV/user/NAME or a URI, with * and ?", filter.from, Filter::parse_party);
  add("--to", "PATTERN", "The receiver", filter.to, Filter::parse_party);
  add("--with", "PATTERN", "Either of them", filter.with, Filter::parse_party);
  add("--type", "PATTERN", "The message's type, which its answer shares", filter.types, Filter::parse_type);
  add("--kind", "KIND", "send, ask, reply, error, dead_letter, cancel, ...", filter.kinds, Filter::parse_kind)
      ->delimiter(',');
  add("--trace", "ID", "One request: its trace's id, or a whole traceparent", filter.traces, Filter::parse_trace);
  options
      .value("--slower-than", "TIME", "Only the ends of asks that took longer",
             [&filter](const auto& text) { filter.slower_than = parse_time(text); })
      ->group("Filters");
}

void add_tap(Parser& parser) {
  const auto draft = parser.add<Tap>("tap", "Show the traffic of a broker, or of an env in server mode",
                                     "askbus tap --with 'worker-*' --kind error,dead_letter 127.0.0.1:7450");
  Tap& tap = draft.command;
  const Options& options = draft.options;
  CLI::Option* const json = options->add_flag_callback(
      "--json", [&tap] { tap.form = Tap::Form::json; }, "Print a JSON object for each envelope, with its whole body");
  options->add_flag_callback(
             "--diagram", [&tap] { tap.form = Tap::Form::diagram; }, "Print a Mermaid sequence diagram")
      ->excludes(json);
  CLI::Option* const full = options->add_flag("--full", tap.full, "Do not cut long bodies");
  options->add_flag_callback(
             "--no-bodies", [&tap] { tap.bodies = false; }, "Neither show nor record bodies")
      ->excludes(full);
  options->add_flag("--headers", tap.headers,
                    "Show and record the values of all headers, and not only those of tracing");
  options.colour(tap.colour);
  options.count("Exit after showing N envelopes", tap.count);
  const auto named = [](const std::string& file) { return file.empty() ? "the file has no name" : ""; };
  options->add_option("--record", tap.record, "Also write what is shown to a new file")
      ->type_name("FILE")
      ->check(named);
  CLI::Option* const address =
      options.values("ADDRESS", "HOST:PORT", "The broker or env; the same as --broker",
                     [&tap](const auto& text) { tap.env.brokers.push_back(checked_address(text)); });
  options->add_option("--read", tap.read, "Show a recording")->type_name("FILE")->check(named)->excludes(address);
  add_filters(options, tap.filter);
  draft.finish = [&options] { options.settle_brokers(); };
}

/// These are for when things go wrong, so they do not wait long.
void add_timeout(const Options& options, EnvOptions& env) {
  env.ask_timeout = std::chrono::seconds(3);
  env.shutdown_timeout = std::chrono::seconds(1);
  options.time("--timeout", "How long to wait for an answer. Default: 3s", env.ask_timeout);
}

template <class Chosen>
void add_envs(const Parser::Draft<Chosen>& draft) {
  Chosen& command = draft.command;
  const Options& options = draft.options;
  add_timeout(options, command.env);
  options.values("ENV", "", "Only these: a name, or ENV@HOST:PORT for one that listens",
                 [&command](const auto& text) { command.envs.push_back(parse_env(text)); });
  draft.finish = [&] {
    options.settle_brokers_for(command.envs);
    options.limit_first_contact();
  };
}

void add_ls(Parser& parser) {
  const auto draft = parser.add<Ls>(
      "ls", "List envs, their endpoints and the messages they handle, services and topics", "askbus ls demo");
  Ls& ls = draft.command;
  draft.options->add_flag("--json", ls.json, "Print one JSON object");
  draft.options.value("--limit", "N", "The most endpoints to list for each env. Default: 1000",
                      [&ls](const auto& text) {
                        ls.limit = parse_count(text);
                        if (ls.limit > Inspect::largest_limit) throw UsageError("--limit is at most 10000");
                      });
  add_envs(draft);
}

void add_top(Parser& parser) {
  const auto draft =
      parser.add<Top>("top", "Show live rates, latencies, queues, errors, dead letters and stuck endpoints",
                      "askbus top --interval 2s");
  Top& top = draft.command;
  draft.options->add_flag("--json", top.json, "Print a JSON object for each refresh");
  draft.options.time("--interval", "Between refreshes. Default: 1s", top.interval);
  draft.options.count("Exit after N refreshes", top.count);
  draft.options.colour(top.colour);
  add_envs(draft);
}

void add_web(Parser& parser) {
  const auto draft = parser.add<Web>("web", "Serve a page with a map of the bus, its latencies and its messages",
                                     "askbus web --listen 127.0.0.1:7460 --token-file prometheus.token");
  Web& web = draft.command;
  const Options& options = draft.options;
  const auto named = [](const std::string& file) { return file.empty() ? "the file has no name" : ""; };
  options.value("--listen", "HOST:PORT", "Where to serve it. Default: a free port on 127.0.0.1",
                [&web](const auto& text) { web.listen = checked_address(text); });
  options->add_option("--read", web.read, "Show a recording of the tap's")->type_name("FILE")->check(named);
  options->add_option("--token-file", web.token_file, "Holds a bearer token with which to get /metrics")
      ->type_name("FILE")
      ->check(named);
  options->add_flag_callback("--no-bodies", [&web] { web.bodies = false; }, "Do not show bodies");
  options->add_flag("--headers", web.headers, "Show the values of all headers, and not only those of tracing");
  add_timeout(options, web.env);
  draft.finish = [&options] {
    options.settle_brokers();
    options.limit_first_contact();
  };
}

void add_ping(Parser& parser) {
  const auto draft =
      parser.add<Ping>("ping", "Time the answer of the brokers, an env, an endpoint or a service's members",
                       "askbus ping askbus://demo/user/echo");
  Ping& ping = draft.command;
  const Options& options = draft.options;
  options->add_flag("--json", ping.json, "Print a JSON object for each ping");
  options.count("How many times. Default: 3", ping.count);
  options.time("--interval", "Between pings. Default: 250ms", ping.interval);
  add_timeout(options, ping.env);
  options.value("TARGET", "", "ENV, ENV@HOST:PORT or a URI. Default: each broker",
                [&ping](const auto& text) { ping.target = parse_target(text); });
  draft.finish = [&] {
    options.settle_brokers_for({ping.target.value_or(Uri())});
    options.limit_first_contact();
  };
}

}  // namespace

void add_watching(Parser& parser) {
  add_tap(parser);
  add_ls(parser);
  add_top(parser);
  add_web(parser);
  add_ping(parser);
}

}  // namespace askbus::cli
