// echo, ask, send, publish, subscribe and bench.
#include "arguments/parser.hpp"
#include "json/json.hpp"

namespace askbus::cli {
namespace {

constexpr const char* uri_help =
    "askbus://ENV/user/NAME, askbus.tcp://ENV@HOST:PORT/user/NAME, or cluster://CLUSTER/SERVICE";
constexpr const char* lines_help = "The body, or - for one on each line of standard input. Default: {}";

CLI::Option* add_type(const Options& options, std::string& type) {
  return options.value("TYPE", "", "The message's type name", [&type](const std::string& text) {
    if (text.empty() || text.size() > max_name_length) throw UsageError("TYPE must be from 1 to 255 bytes long");
    type = text;
  });
}

void add_key(const Options& options, std::optional<std::string>& key) {
  options.value("--entity", "KEY", "Of a service: the entity, or the member, that has this key",
                [&key](const std::string& text) { key = text; });
}

void add_type_and_lines(const Options& options, Send& send) {
  add_type(options, send.type)->required();
  send.body = from_json("{}");
  options.value("JSON", "", lines_help,
                [&send](const auto& text) { send.body = text == "-" ? std::nullopt : std::optional(from_json(text)); });
}

Uri parse_remote_uri(const std::string& text) {
  Uri uri = Uri::parse(text);
  if (uri.env.empty() && uri.cluster.empty())
    throw UsageError("malformed URI \"" + text + "\": it needs an env, as in askbus://ENV/user/a");
  return uri;
}

void add_echo(Parser& parser) {
  const auto draft = parser.add<Echo>("echo", "Serve /user/echo: answer asks with their body, and print what is sent",
                                      "askbus echo --name demo");
  Echo& echo = draft.command;
  const Options& options = draft.options;
  options.name_and_listen()->required();
  options.values("--join", "SERVICE", "Be a member of this service",
                 [&echo](const auto& service) { check_service_name(echo.services.emplace_back(service)); });
  options.json_as_ever();
  draft.finish = [&] {
    options.settle_brokers();
    if (!echo.services.empty() && echo.env.brokers.empty()) echo.env.brokers = {std::string(default_broker_address)};
  };
}

void add_ask(Parser& parser) {
  const auto draft =
      parser.add<Ask>("ask", "Ask an endpoint, and print its reply as JSON, or a line for each item of a stream",
                      R"(askbus ask askbus://server/user/greeter hello.Greet '{"name":"leo"}')");
  Ask& ask = draft.command;
  const Options& options = draft.options;
  options.time("--timeout", "How long to wait for the reply, as in 250ms or 5s. Default: 30s", ask.env.ask_timeout);
  add_key(options, ask.key);
  options->add_option("URI", ask.uri, uri_help)->required();
  add_type(options, ask.type)->required();
  ask.body = from_json("{}");
  options.value("JSON", "", "The body. Default: {}", [&ask](const auto& text) { ask.body = from_json(text); });
  options.json_as_ever();
  draft.finish = [&] {
    options.settle_brokers_for({parse_remote_uri(ask.uri)});
    options.limit_first_contact();
  };
}

void add_send(Parser& parser) {
  const auto draft = parser.add<Send>("send", "Send messages to an endpoint, and fail if any is a dead letter",
                                      "askbus send askbus://demo/user/echo demo.Reading - < readings.jsonl");
  Send& send = draft.command;
  const Options& options = draft.options;
  add_key(options, send.key);
  options->add_option("URI", send.target, uri_help)->required();
  add_type_and_lines(options, send);
  draft.finish = [&] { options.settle_brokers_for({parse_remote_uri(send.target)}); };
}

void add_publish(Parser& parser) {
  const auto draft = parser.add<Send>("publish", "Publish to a topic, and fail if a subscriber misses any",
                                      R"(askbus publish price.gold demo.Price '{"cents":1200}')");
  Send& send = draft.command;
  const Options& options = draft.options;
  send.publishes = true;
  options->add_option("TOPIC", send.target, "The topic's name")->required();
  add_type_and_lines(options, send);
  draft.finish = [&] {
    check_topic_name(send.target);
    options.settle_brokers();
  };
}

void add_subscribe(Parser& parser) {
  const auto draft =
      parser.add<Subscribe>("subscribe", "Print each publication as a line of JSON", "askbus subscribe 'price.*'");
  Subscribe& subscribe = draft.command;
  const Options& options = draft.options;
  options.count("Exit after N publications", subscribe.count);
  options
      .values("PATTERN", "", "Topics, in which * is any run of characters and ? is any one",
              [&subscribe](const auto& pattern) { check_topic_pattern(subscribe.patterns.emplace_back(pattern)); })
      ->required();
  options.json_as_ever();
  draft.finish = [&options] { options.settle_brokers(); };
}

void add_bench(Parser& parser) {
  const auto draft = parser.add<Bench>("bench", "Measure latency and throughput, through a broker or to an env",
                                       "askbus bench --size 1KiB --time 5s");
  Bench& bench = draft.command;
  const Options& options = draft.options;
  options->add_flag("--json", bench.json, "Print a JSON object for each case");
  options.time("--time", "For each case. Default: 2s", bench.time);
  options.time("--interval", "Measure only asks one at a time, begun this far apart", bench.interval);
  options.value("--in-flight", "N", "Asks at once, in the second case. Default: 256", [&bench](const auto& text) {
    bench.in_flight = parse_count(text);
    if (bench.in_flight > 100'000) throw UsageError("--in-flight is at most 100000");
  });
  CLI::Option* const size = options.value("--size", "SIZE", "Of the payload. Default: 64", [&bench](const auto& text) {
    bench.size = parse_size(text);
    if (bench.size > 8 * mib) throw UsageError("--size is at most 8MiB");
  });
  CLI::Option* const target =
      options.value("TARGET", "",
                    "An env that runs `bench --serve`, as ENV or ENV@HOST:PORT; or the URI of any endpoint, to ask it "
                    "TYPE. Default: a second env in this process",
                    [&bench](const auto& text) { bench.target = parse_target(text); });
  add_type(options, bench.message.type)->excludes(size);
  bench.message.bytes = from_json("{}");
  options.value("JSON", "", "The body. Default: {}",
                [&bench](const auto& text) { bench.message.bytes = from_json(text); });
  CLI::Option* const serve = options->add_flag("--serve", bench.serves, "Be the other end")->excludes(target);
  serve->needs(options.name_and_listen()->needs(serve));
  draft.finish = [&] {
    const Uri uri = bench.target.value_or(Uri());
    if (uri.path.empty() != bench.message.type.empty()) throw UsageError("an endpoint's URI and a TYPE go together");
    options.settle_brokers_for({uri});
    bench.in_flight = std::min(bench.in_flight, 1 + (64 * mib / (bench.size + bench.message.bytes.size())));
  };
}

}  // namespace

void add_messaging(Parser& parser) {
  add_echo(parser);
  add_ask(parser);
  add_send(parser);
  add_publish(parser);
  add_subscribe(parser);
  add_bench(parser);
}

}  // namespace askbus::cli
