// entity-host NAME STORE LEASE_SECONDS DIARY: hosts `counters` and the singleton `ticker` until SIGTERM.
// The ticker appends its fencing token and its env's name to the file DIARY, again and again.
#include <askbus/cluster.hpp>

#include <csignal>
#include <fstream>
#include <iostream>

#include "counter.hpp"

namespace askbus::test::entities {
namespace {

struct Ticker : Counter {
  explicit Ticker(const std::string& diary) : diary_(diary, std::ios::app) {
    schedule_repeating(std::chrono::milliseconds(5), [this] {
      diary_ << fencing_token() << ' ' << env().name() << '\n' << std::flush;
    });
  }

 private:
  std::ofstream diary_;
};

}  // namespace
}  // namespace askbus::test::entities

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: entity-host NAME STORE LEASE_SECONDS DIARY");
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of its files stands for a full disk.
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.name = argv[1];
  options.shutdown_timeout = std::chrono::seconds(60);
  askbus::RpcEnv env(std::move(options));
  askbus::Cluster cluster(env, {.store = argv[2], .lease = std::chrono::seconds(std::stoi(argv[3]))});
  cluster.host<askbus::test::entities::Counter>("counters", {.idle = std::chrono::milliseconds(500)});
  cluster.singleton<askbus::test::entities::Ticker>("ticker", std::string(argv[4]));
  std::cerr << "ready " + env.name() + "\n";
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
