// Counts words for whichever master is there, until it is killed.
#include <iostream>

#include "messages.hpp"

namespace word_count {

struct Worker : askbus::RpcEndpoint {
  using Handles = askbus::Messages<CountWords>;

  askbus::Task<> on_start() { return register_with_master(); }
  askbus::Task<> on_terminated(const askbus::Terminated& /*master*/) { return register_with_master(); }

  static Counts receive_and_reply(const CountWords& task) {
    Counts counts;
    const std::string& text = task.text;
    for (std::size_t start = text.find_first_not_of(spaces); start != std::string::npos;) {
      const std::size_t end = text.find_first_of(spaces, start);
      ++counts[text.substr(start, end - start)];
      start = text.find_first_not_of(spaces, end);
    }
    return counts;
  }

 private:
  /// Either the message arrives, or the watch says that the master is gone. So there is nothing to retry.
  askbus::Task<> register_with_master() {
    const auto master = co_await env().async_wait_for_endpoint("askbus://master/user/master", askbus::forever);
    watch(master);
    master.send(RegisterWorker{self()});
  }
};

}  // namespace word_count

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: wordcount-worker BROKER NAME\n";
    return 2;
  }
  askbus::RpcEnv env({.name = argv[2], .brokers = {argv[1]}});
  env.setup_endpoint<word_count::Worker>("worker");
  std::cerr << "ready " + env.name() + "\n";
  env.await_termination();
} catch (const std::exception& error) {
  std::cerr << "wordcount-worker: " << askbus::printable(error.what()) << '\n';
  return 1;
}
