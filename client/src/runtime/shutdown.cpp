#include "runtime/shutdown.hpp"

#include "runtime/cell.hpp"
#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

using Cells = std::vector<std::shared_ptr<Cell>>;

/// Queued mail can make more, so it is drained in rounds. Endpoints that never run out must not hold the shutdown up.
constexpr int most_rounds = 16;

Cells tree_of(const std::shared_ptr<Cell>& root) {
  Cells cells = root->family().all();
  for (std::size_t next = 0; next < cells.size(); ++next) {
    std::ranges::move(cells[next]->family().all(), std::back_inserter(cells));
  }
  return cells;
}

class Shutdown : public RpcEndpoint {
 public:
  Shutdown(Dispatcher::Guardians guardians, std::shared_ptr<Cell> office, std::shared_ptr<Pending> terminated)
      : guardians_(std::move(guardians)), office_{std::move(office)}, terminated_(std::move(terminated)) {}

  Task<> on_start() {
    runtime_.groups().memberships().withdraw_all();

    // Each stage leaves time for those after it.
    co_await drain(after(began_, Drain::usual_limit(runtime_.options())));
    guardians_.user->stop();
    co_await until_done(when_ended(guardians_.user, by(7) - now()));
    co_await until_done(when_posted(by(8)));
    co_await close_transport(by(9));
    Future<void> given_up = when_posted(by(10));
    runtime_.groups().close();
    co_await until_done(std::move(given_up));
    runtime_.give_up();
    co_await until_done(when_handled(office_, by(10)));
    terminated_->reply({});

    co_await until_done(when_ended(guardians_.user, forever));
    co_await until_done(when_handled(office_, never));
    guardians_.system->stop();
  }

 private:
  /// The time when so many tenths of shutdown_timeout have passed.
  [[nodiscard]] TimePoint by(int tenths) const {
    return after(began_, runtime_.options().shutdown_timeout / 10 * tenths);
  }

  static Task<> until_done(Future<void> future) {
    try {
      co_await future;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::timeout) throw;
    }
  }

  Task<> drain(TimePoint deadline) {
    std::optional<std::uint64_t> progress_when_idle;
    for (int round = 0; round < most_rounds && now() < deadline; ++round) {
      Cells busy;
      std::uint64_t progress = 0;
      for (auto& cell : tree_of(guardians_.user)) {
        const bool is_busy =
            cell->inbox().busy() || cell->handles_a_message() || (cell->was_a_member() && cell->has_open_responders());
        progress += cell->pressure().progress;
        if (is_busy) busy.push_back(std::move(cell));
      }
      // Mail can slip behind one scan, but not behind two that saw nothing move.
      if (busy.empty() && std::exchange(progress_when_idle, progress) == progress) co_return;
      co_await until_done(when_handled(busy, deadline));
    }
  }

  /// Ends when the mail that these endpoints have now is handled, or at `deadline`.
  Future<void> when_handled(const Cells& cells, TimePoint deadline) {
    auto handled = make_promise(guardians_.system, {}, deadline == never ? forever : deadline - now());
    const std::shared_ptr<void> token(nullptr, [handled](void*) { handled->reply({}); });
    for (const auto& cell : cells) cell->keep_until_handled(token, began_);
    return Future<void>(std::move(handled));
  }

  /// Ends when nothing waits for the members of a service or topic to be known, or at `deadline`.
  Future<void> when_posted(TimePoint deadline) {
    auto posted = make_promise(guardians_.system, {}, deadline - now());
    runtime_.groups().keep_until_posted({nullptr, [posted](void*) { posted->reply({}); }});
    return Future<void>(std::move(posted));
  }

  Task<> close_transport(TimePoint deadline) {
    const std::shared_ptr<Transport> transport = runtime_.transport();
    if (!transport) co_return;
    const Future<void> closed(make_promise(guardians_.system, {}, forever));
    transport->close(deadline, closed.state());
    co_await closed;
  }

  Dispatcher::Guardians guardians_;
  Cells office_;
  std::shared_ptr<Pending> terminated_;
  Runtime& runtime_ = guardians_.system->runtime();
  TimePoint began_ = now();
};

}  // namespace

void start_shutdown(const Dispatcher::Guardians& guardians, std::shared_ptr<Cell> dead_letter_office,
                    std::shared_ptr<Pending> terminated) {
  Runtime& runtime = guardians.system->runtime();
  runtime.dispatcher().spawn(*guardians.system, {.name = "shutdown"},
                             make_factory<Shutdown>(guardians, std::move(dead_letter_office), std::move(terminated)),
                             runtime.engine().system_thread());
}

std::size_t count_stuck_mail(const std::shared_ptr<Cell>& root) {
  std::size_t count = 0;
  for (const auto& cell : tree_of(root)) count += cell->inbox().count_waiting();
  return count;
}

Future<void> when_ended(const std::shared_ptr<Cell>& cell, Duration limit) {
  const auto ended = make_promise(cell, {}, limit);
  cell->signal(Signal::watch, ended);
  return Future<void>(ended);
}

}  // namespace askbus::detail
