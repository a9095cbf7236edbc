#pragma once

#include <deque>

#include "chunks.hpp"
#include "spool.hpp"

namespace word_count {

// These two never leave the master's env, so they need no ASKBUS_MESSAGE.
struct AwaitWorkers {
  std::size_t count;
  using Reply = void;
};

struct CountFiles {
  std::vector<std::string> paths;
  using Reply = Counts;
};

/// Deals chunks of text out to the workers, who may come and go, and deals a chunk again if its worker is lost.
/// Set it up with its own thread, because it reads files.
class Master : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<AwaitWorkers, CountFiles>;

  askbus::Task<> receive_and_reply(AwaitWorkers wanted) { co_await await_workers(wanted.count); }

  askbus::Task<Counts> receive_and_reply(CountFiles job) {
    Counts total;
    for (const std::string& path : job.paths) {
      for (Chunks chunks(path); !chunks.empty();) {
        const std::size_t workers = co_await await_workers(1);
        assign(spool_.add(chunks.take()));
        while (running_.size() > chunks_a_worker * workers) co_await collect_oldest(total);
      }
    }
    while (!running_.empty()) co_await collect_oldest(total);
    co_return total;
  }

 private:
  static constexpr std::size_t chunks_a_worker = 4;

  struct Assignment {
    std::string chunk;
    askbus::Future<Counts> counts;
  };

  /// Gives how many there are.
  askbus::Task<std::size_t> await_workers(std::size_t wanted) {
    std::vector<askbus::RpcEndpointRef> members = co_await workers_.identify();
    while (members.size() < wanted) members = co_await workers_.next_change(members);
    co_return members.size();
  }

  void assign(const std::string& chunk) { running_.push_back({chunk, workers_.ask<CountWords>(spool_.uri_of(chunk))}); }

  // The service never repeats an ask that may have run. Only the master knows that counting twice does no harm.
  askbus::Task<> collect_oldest(Counts& total) {
    const Assignment oldest = std::move(running_.front());
    running_.pop_front();
    try {
      const Counts counts = co_await oldest.counts;
      for (const auto& [word, count] : counts) total[word] += count;
      spool_.remove(oldest.chunk);
      publish("wordcount.progress", Progress{++counted_});
      co_return;
    } catch (const askbus::Error& error) {
      using enum askbus::ErrorCode;
      const bool no_worker_left = error.code() == not_found && !error.may_have_run();
      if (!no_worker_left && error.code() != unreachable && error.code() != shutting_down) throw;
    }
    co_await await_workers(1);
    assign(oldest.chunk);
  }

  askbus::Selection workers_ = select("cluster://default/wordcount");
  Spool spool_{env()};
  std::deque<Assignment> running_;
  std::size_t counted_ = 0;
};

}  // namespace word_count
