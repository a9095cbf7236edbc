// The C++ side of the tests of field types: the env `cpp` at the broker in ASKBUS_BROKER, until SIGTERM.
#include <askbus/askbus.hpp>

#include <iostream>
#include <list>

namespace askbus::test::python_peer {
namespace {

using namespace std::chrono_literals;

enum class Colour : std::uint8_t { red, green };

struct Point {
  int x = 0;
  std::optional<std::string> label;
  ASKBUS_FIELDS(x, label);
  auto operator<=>(const Point&) const = default;
};

struct Tree {  // NOLINT(misc-no-recursion)
  std::vector<Tree> children;
  ASKBUS_FIELDS(children);
};

struct Numbers {
  bool flag = true;
  std::int64_t least = std::numeric_limits<std::int64_t>::min();
  std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
  char letter = '\xe9';
  Colour colour = Colour::green;
  Colour newer = static_cast<Colour>(7);
  float single = 0.1F;
  std::vector<double> reals{-0.0, 2.0, 1e300, std::numeric_limits<double>::infinity(),
                            std::numeric_limits<double>::quiet_NaN()};
  Array<float> image{{2, 3}, {1, 2, 3, 4, 5, 6.5F}};
  Array<std::uint8_t> no_bytes;
  ASKBUS_FIELDS(flag, least, most, letter, colour, newer, single, reals, image, no_bytes);
};

struct Containers {
  std::string text = "caf\xc3\xa9 \xff";
  std::vector<std::uint8_t> blob{0, 255};
  std::list<std::string> words{"a", ""};
  std::set<int> unique{3, 1, 2};
  std::array<int, 2> both{1, 2};
  std::tuple<int, std::string, bool> mixed{1, "b", false};
  std::map<std::string, Point> by_name{{"p", {1, "one"}}};
  std::map<std::pair<int, int>, int> by_pair{{{1, 2}, 3}};
  std::map<Point, int> by_struct{{{1, {}}, 2}};
  std::multimap<int, std::string> repeated{{1, "a"}, {1, "b"}};
  Tree tree{{Tree{}, Tree{{Tree{}}}}};
  ASKBUS_FIELDS(text, blob, words, unique, both, mixed, by_name, by_pair, by_struct, repeated, tree);
};

struct Everything {
  Numbers numbers;
  Containers containers;
  std::optional<int> absent;
  std::shared_ptr<Point> pointer = std::make_shared<Point>(Point{5, {}});
  std::vector<std::variant<int, std::string, Point>> choices{1, "two", Point{3, {}}};
  std::variant<std::monostate, int> nothing;
  std::chrono::seconds whole = 90s;
  std::chrono::milliseconds pause = -1500ms;
  std::chrono::nanoseconds tiny = 7ns;
  std::chrono::system_clock::time_point when{1'700'000'000s + 123'456'789ns};
  std::chrono::sys_seconds before{-1s};
  std::chrono::steady_clock::time_point tick{42ns};
  RpcEndpointRef ref;
  RpcEndpointRef nobody;
  Typed<Messages<std::string>> selection;
  ASKBUS_FIELDS(numbers, containers, absent, pointer, choices, nothing, whole, pause, tiny, when, before, tick, ref,
                nobody, selection);
};

/// Has `target` echo an Everything as that type, and gives the encodings of what went and of what came back.
struct RoundTrip {
  RpcEndpointRef target;
  std::string type;
  using Reply = std::pair<std::string, std::string>;
  ASKBUS_MESSAGE("test.RoundTrip", target, type);
};

struct Doubled {
  Stream<Point> points;
  using Reply = Stream<Point>;
  ASKBUS_MESSAGE("test.Doubled", points);
};

struct Peer : RpcEndpoint {
  using Handles = Messages<RoundTrip, Doubled>;

  Task<RoundTrip::Reply> receive_and_reply(RoundTrip trip) {
    const Everything sample{.ref = self(),
                            .selection = select("cluster://default/some").with_key("k").as<Messages<std::string>>()};
    RawMessage request = RawMessage::from(sample);
    request.type = trip.type;
    const auto reply = trip.target.ask(request);
    const RawMessage echo = co_await reply;
    co_return std::pair(request.bytes, RawMessage::from(echo.as<Everything>()).bytes);
  }

  Stream<Point> receive_and_reply(Doubled request) {
    while (auto point = co_await request.points.next()) {
      point->x *= 2;
      co_yield moved(*point);
    }
  }
};

}  // namespace
}  // namespace askbus::test::python_peer

int main() try {
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.name = "cpp";
  askbus::RpcEnv env(std::move(options));
  env.setup_endpoint<askbus::test::python_peer::Peer>("peer");
  std::cerr << "ready cpp\n";
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
