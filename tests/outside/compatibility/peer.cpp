// Either end of a conversation between two versions of askbus, so it uses only what the release has.
//
//   peer serve NAME DIRECTORY BROKER LISTEN    prints `ready ADDRESS`, and serves until its input ends
//   peer call NAME DIRECTORY BROKER ADDRESS    tries everything on that server, and prints `idle` before it pauses
//
// NAME is that of the server, its service and its topic. BROKER may be empty, or else LISTEN and ADDRESS.

#include <askbus/askbus.hpp>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <random>
#include <sstream>
#include <thread>

namespace {

using namespace std::chrono_literals;

constexpr auto peer_timeout = 3s;
constexpr std::size_t large = 5 * askbus::mib;

struct Number {
  std::uint64_t value = 0;
  std::string padding = {};
  ASKBUS_MESSAGE("compatibility.Number", value, padding);
};

/// Answered once the Numbers have come to `value`, with whether each was the one after the last.
struct Reached {
  std::uint64_t value = 0;
  using Reply = bool;
  ASKBUS_MESSAGE("compatibility.Reached", value);
};

struct Echo {
  std::string text;
  using Reply = std::string;
  ASKBUS_MESSAGE("compatibility.Echo", text);
};

/// Answered with how many of the server's sessions have ended.
struct Ended {
  using Reply = int;
  ASKBUS_MESSAGE("compatibility.Ended");
};

class Server : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<Number, Reached, Echo, Ended>;

  explicit Server(std::string group = {}) : group_(std::move(group)) {}

  askbus::Task<> on_start() {
    if (group_.empty()) co_return;
    co_await join(group_);
    co_await subscribe(group_);
  }

  void on_disconnected(const askbus::EnvId& /*peer*/) { ++ended_; }

  void receive(const Number& number) {
    in_order_ = in_order_ && number.value == latest_ + 1;
    latest_ = number.value;
    answer_if_due();
  }

  void receive_and_reply(Reached reached, askbus::Responder<bool> responder) {
    awaited_ = reached.value;
    waiter_ = std::move(responder);
    answer_if_due();
  }

  static std::string receive_and_reply(Echo echo) { return std::move(echo.text); }
  int receive_and_reply(Ended /*ask*/) const { return ended_; }

 private:
  void answer_if_due() {
    if (waiter_ && latest_ >= awaited_) std::exchange(waiter_, {})->reply(in_order_);
  }

  std::string group_;
  std::uint64_t latest_ = 0;
  std::uint64_t awaited_ = 0;
  std::optional<askbus::Responder<bool>> waiter_;
  bool in_order_ = true;
  int ended_ = 0;
};

void check(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// It repeats with a prime period, so a misplaced piece shows.
std::string large_text() {
  std::minstd_rand random;
  std::string period(100'003, '\0');
  for (char& letter : period) letter = static_cast<char>('a' + random() % 26);
  std::string text;
  while (text.size() < large) text += period;
  return text;
}

std::string contents(const std::string& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

void serve(askbus::EnvOptions options, const std::string& directory) {
  const std::string group = options.brokers.empty() ? "" : options.name;
  askbus::RpcEnv env(std::move(options));
  env.setup_endpoint<Server>("neighbour");
  env.setup_endpoint<Server>("server", group).ask(Echo{}).get();  // Answered once it has joined and subscribed.
  std::filesystem::create_directory(directory + "/served");
  env.file_server().add_directory("served", directory + "/served");
  env.file_server().accept_uploads("served", directory + "/served");
  std::cout << "ready " << env.address() << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}

class Caller {
 public:
  Caller(askbus::EnvOptions options, std::string name, std::string address)
      : env_(std::move(options)), name_(std::move(name)), address_(std::move(address)) {}

  void send_and_ask() {
    count([this](Number number) { server_.send(std::move(number)); }, "sends");
    check(server_.ask(Echo{"small"}).get() == "small", "a small ask came back changed");

    const askbus::RpcEndpointRef neighbour = env_.setup_endpoint_ref(uri("/user/neighbour"));
    const askbus::Future<std::string> echoed = server_.ask(Echo{text_});
    check(neighbour.ask(Echo{"beside"}).get() == "beside", "an ask beside a large one came back changed");
    check(echoed.get() == text_, "a large ask came back changed");
  }

  void use_groups() {
    const std::string service = "cluster://default/" + name_;
    env_.wait_for_endpoint(service, 30s);
    check(env_.select(service).ask(Echo{text_}).get() == text_, "an ask to a service came back changed");
    count([this](Number number) { env_.publish(name_, std::move(number)); }, "publications");
  }

  /// Files go as streams, which the released version lacks.
  void move_a_file(const std::string& directory, bool same_version) {
    std::ofstream(directory + "/original") << text_;
    if (!same_version) {
      std::ofstream(directory + "/served/copy") << text_;
      for (const auto& transfer : {env_.async_upload_file(directory + "/original", uri("/files/served/other")),
                                   env_.async_fetch_file(uri("/files/served/copy"), directory + "/fetched")}) {
        const std::string outcome = transfer.result().error().what();
        check(outcome.find("without streams. Upgrade") != std::string::npos,
              "a transfer does not say why it fails: " + outcome);
      }
      return;
    }
    env_.upload_file(directory + "/original", uri("/files/served/copy"));
    check(contents(directory + "/served/copy") == text_, "an upload changed the file");
    env_.fetch_file(uri("/files/served/copy"), directory + "/fetched");
    check(contents(directory + "/fetched") == text_, "a fetch changed the file");
  }

  void stay_idle() {
    check(env_.flush().get() == 0, "there were dead letters");
    std::cout << "idle\n" << std::flush;
    std::this_thread::sleep_for(2 * peer_timeout + 1s);
    check(server_.ask(Ended{}).get() == 0, "the session ended at the server");
    check(witness_.ask(Ended{}).get() == 0, "the session ended at the caller");
  }

 private:
  std::string uri(const std::string& path) const { return askbus::Uri{name_, address_, path}.to_string(); }

  /// Posts a run of Numbers with a large one in the middle.
  void count(const std::function<void(Number)>& post, const std::string& what) {
    for (int i = 0; i < 1000; ++i) post(Number{++sent_, i == 500 ? text_ : ""});
    check(server_.ask(Reached{sent_}).get(), what + " were lost, repeated or reordered");
  }

  askbus::RpcEnv env_;
  std::string name_;
  std::string address_;
  askbus::RpcEndpointRef witness_ = env_.setup_endpoint<Server>("witness");
  askbus::RpcEndpointRef server_ = env_.setup_endpoint_ref(uri("/user/server"));
  std::string text_ = large_text();
  std::uint64_t sent_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  check(argc == 6, "usage: peer serve|call NAME DIRECTORY BROKER ADDRESS");
  const std::string role = argv[1];
  const std::string name = argv[2];
  const std::string directory = argv[3];
  const std::string broker = argv[4];
  const std::string address = argv[5];

  askbus::EnvOptions options{.heartbeat = 300ms, .peer_timeout = peer_timeout};
  if (!broker.empty()) options.brokers = {broker};
  if (role == "serve") {
    options.name = name;
    options.listen = address;
    serve(options, directory);
    return 0;
  }
  Caller caller(options, name, address);
  caller.send_and_ask();
  if (!broker.empty()) caller.use_groups();
  caller.move_a_file(directory, name.starts_with("old-calls-old") || name.starts_with("new-calls-new"));
  caller.stay_idle();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "peer: " << error.what() << '\n';
  return 1;
}
