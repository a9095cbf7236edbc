#pragma once

#include <deque>

#include "chunks.hpp"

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

/// Deals chunks of text out to its workers, and deals a chunk again if its worker is lost. Set it up as reentrant, so
/// that workers can come and go during a count, and with its own thread, because it reads files.
class Master : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<RegisterWorker, AwaitWorkers, CountFiles>;

  void receive(const RegisterWorker& message) {
    watch(message.worker);
    workers_.push_back(message.worker);
    answer_waiters();
  }

  void on_terminated(const askbus::Terminated& worker) { std::erase(workers_, worker.ref); }

  void receive_and_reply(AwaitWorkers wanted, askbus::Responder<void> responder) {
    waiters_.emplace_back(wanted.count, std::move(responder));
    answer_waiters();
  }

  askbus::Task<Counts> receive_and_reply(CountFiles job) {
    Counts total;
    std::deque<Assignment> running;
    for (const std::string& path : job.paths) {
      for (Chunks chunks(path); !chunks.empty();) {
        running.push_back(co_await assign(chunks.take()));
        while (running.size() > chunks_a_worker * workers_.size()) co_await collect_oldest(running, total);
      }
    }
    while (!running.empty()) co_await collect_oldest(running, total);
    co_return total;
  }

 private:
  static constexpr std::size_t chunks_a_worker = 4;

  struct Assignment {
    std::string text;
    askbus::Future<Counts> counts;
  };

  askbus::Task<Assignment> assign(std::string text) {
    while (workers_.empty()) co_await self().ask<AwaitWorkers>(1U);
    askbus::Future<Counts> counts = workers_[turn_++ % workers_.size()].ask<CountWords>(text);
    co_return Assignment{std::move(text), std::move(counts)};
  }

  askbus::Task<> collect_oldest(std::deque<Assignment>& running, Counts& total) {
    Assignment oldest = std::move(running.front());
    running.pop_front();
    try {
      const Counts counts = co_await oldest.counts;
      for (const auto& [word, count] : counts) total[word] += count;
      co_return;
    } catch (const askbus::Error& error) {
      using enum askbus::ErrorCode;
      if (error.code() != unreachable && error.code() != stopped && error.code() != shutting_down) throw;
    }
    running.push_back(co_await assign(std::move(oldest.text)));
  }

  void answer_waiters() {
    std::erase_if(waiters_, [this](const auto& waiter) {
      const auto& [wanted, responder] = waiter;
      if (workers_.size() >= wanted) responder.reply();
      return workers_.size() >= wanted;
    });
  }

  std::vector<askbus::RpcEndpointRef> workers_;
  std::vector<std::pair<std::size_t, askbus::Responder<void>>> waiters_;
  std::size_t turn_ = 0;
};

}  // namespace word_count
