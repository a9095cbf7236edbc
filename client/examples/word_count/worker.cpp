// Counts words for whichever master asks, until it is killed.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "messages.hpp"

namespace word_count {

/// Set it up with its own thread, because it waits for files.
struct Worker : askbus::RpcEndpoint {
  using Handles = askbus::Messages<CountWords>;

  /// This registers it with every master, also with one that starts, or starts again, later.
  askbus::Task<> on_start() {
    co_await join("wordcount");
    std::cerr << "ready " + env().name() + "\n";
  }

  Counts receive_and_reply(const CountWords& task) {
    const auto copy = std::filesystem::temp_directory_path() / ("wordcount-" + std::to_string(env().id().incarnation));
    env().fetch_file(task.uri, copy);
    std::ifstream text(copy, std::ios::binary);
    std::filesystem::remove(copy);

    Counts counts;
    for (std::string word; text >> word;) ++counts[word];
    if (!text.eof()) throw std::runtime_error("cannot read " + copy.string());
    return counts;
  }

  void on_stop() { env().shutdown(); }
};

}  // namespace word_count

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: wordcount-worker BROKER NAME\n";
    return 2;
  }
  askbus::RpcEnv env({.name = argv[2], .brokers = {argv[1]}});
  env.setup_endpoint<word_count::Worker>({.name = "worker", .own_thread = true});
  env.await_termination();
  return 1;  // The worker could not start, and the log says why.
} catch (const std::exception& error) {
  std::cerr << "wordcount-worker: " << askbus::printable(error.what()) << '\n';
  return 1;
}
