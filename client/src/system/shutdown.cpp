#include "system/shutdown.hpp"

#include <askbus/rpc_endpoint.hpp>

namespace askbus::detail {
namespace {

using Cells = std::vector<std::shared_ptr<Cell>>;

/// Queued mail can make more, so it is drained in rounds. Endpoints that never run out must not hold the shutdown up.
constexpr int most_rounds = 16;

// NOLINTBEGIN(misc-no-recursion): each goes on in a later turn, and not from within the other
void hold_until_handled(Cell& cell, const Gate::Holder& gate, TimePoint since);

// Nobody can tell an on_start that is about to finish from one that never will, so only mail is worth the wait.
void wait_for_start(ActorCell& cell, const CoroutineCall& start, const Gate::Holder& gate, TimePoint since) {
  if (!cell.inbox.has_messages()) return;
  const TimePoint start_by = after(std::max(since, start.began), cell.runtime().options().shutdown_timeout / 10);
  const bool sleeps_too_long = !start.awaited->needs_an_answer() && start.awaited->deadline() > start_by;
  const TimePoint now = cell.runtime().now();
  if (sleeps_too_long || now >= start_by) return cell.life.close_mail({});

  const auto started = make_promise(cell.share(), {}, start_by - now);
  started->then_on(cell.share(), make_job([&cell, gate, since] { hold_until_handled(cell, gate, since); }));
  cell.life.extras().coroutines.tell_when_started(started);
}

void wait_for_mail(ActorCell& cell, const Gate::Holder& gate) {
  const auto settle = [&life = cell.life, &cell, gate] {
    if (life.extras_if_any() == nullptr) return;
    life.extras().coroutines.hold_until_settled(gate);
    if (cell.activity.open_responders > 0 && life.phase() != Lifecycle::Phase::ended)
      life.extras().drain.hold_until_answered(gate);
  };
  cell.pressure().load > 0 ? cell.post_in_order(make_job(settle)) : settle();
}

/// Holds the gate until the mail that is queued now has been handled to the end, and the endpoint has drained. Mail
/// that is still behind `on_start` a tenth of shutdown_timeout after `since` is given up.
void hold_until_handled(Cell& cell, const Gate::Holder& gate, TimePoint since) {
  // Through the control lane first, so that an endpoint that awaits in a hook and has no mail is not waited for.
  cell.control([gate, since](Cell& each) {
    ActorCell& actor = ActorCell::of(each);
    const Lifecycle::Extras* const extras = actor.life.extras_if_any();
    const CoroutineCall* const start = extras != nullptr ? extras->coroutines.start() : nullptr;
    start != nullptr ? wait_for_start(actor, *start, gate, since) : wait_for_mail(actor, gate);
  });
}
// NOLINTEND(misc-no-recursion)

class Shutdown : public RpcEndpoint {
 public:
  Shutdown(Dispatcher& dispatcher, Outbound outbound, std::shared_ptr<Cell> dead_letters,
           std::shared_ptr<Pending> terminated)
      : user_(dispatcher.user()),
        system_(dispatcher.system()),
        outbound_(std::move(outbound)),
        dead_letters_{std::move(dead_letters)},
        terminated_(std::move(terminated)) {}

  Task<> on_start() {
    for (Extension* const extension : outbound_.extensions) extension->begin_shutdown();

    // Each stage leaves time for those after it.
    const TimePoint drained_by = after(began_, Drain::usual_limit(runtime_.options()));
    do {
      co_await drain(drained_by);
    } while (co_await wait_for_streams(drained_by));
    detail::stop(*user_);
    co_await until_done(when_ended(user_, by(7) - now()));
    co_await until_done(when_posted(by(8)));
    co_await close_transport(by(9));
    Future<void> given_up = when_posted(by(10));
    for (Extension* const extension : outbound_.extensions) extension->close();
    co_await until_done(std::move(given_up));
    runtime_.give_up();
    co_await until_done(when_handled(dead_letters_, by(10)));
    co_await until_done(when_logged(by(10)));
    terminated_->reply({});

    co_await until_done(when_ended(user_, forever));
    co_await until_done(when_handled(dead_letters_, never));
    detail::stop(*system_);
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
      for (auto& cell : user_->children.descendants()) {
        const bool is_busy = cell->inbox.busy() || cell->activity.suspended_handlers > 0 ||
                             (cell->stop_flags.drains && cell->activity.open_responders > 0);
        progress += cell->pressure().progress;
        if (is_busy) busy.push_back(std::move(cell));
      }
      // Mail can slip behind one scan, but not behind two that saw nothing move.
      if (busy.empty() && std::exchange(progress_when_idle, progress) == progress) co_return;
      co_await until_done(when_handled(busy, deadline));
    }
  }

  /// Those that pass through this env, or that a thread writes, belong to no endpoint. Returns whether there were any.
  Task<bool> wait_for_streams(TimePoint deadline) {
    const auto any_left = [&] { return runtime_.counters().outgoing_streams > 0 && now() < deadline; };
    if (!any_left()) co_return false;
    while (any_left()) co_await delay(std::chrono::milliseconds(5));
    co_return true;
  }

  /// Ends when the mail that these endpoints have now is handled, or at `deadline`.
  Future<void> when_handled(const Cells& cells, TimePoint deadline) {
    auto handled = make_promise(system_, {}, deadline == never ? forever : deadline - now());
    Gate gate;
    for (const auto& cell : cells) hold_until_handled(*cell, gate.hold(), began_);
    gate.close([handled] { handled->reply({}); });
    return Future<void>(std::move(handled));
  }

  /// Ends when the extensions have no mail left, or at `deadline`.
  Future<void> when_posted(TimePoint deadline) {
    auto posted = make_promise(system_, {}, deadline - now());
    outbound_.flush_extensions([posted] { posted->reply({}); });
    return Future<void>(std::move(posted));
  }

  Future<void> when_logged(TimePoint deadline) {
    auto logged = make_promise(system_, {}, deadline - now());
    runtime_.flush_log([logged] { logged->reply({}); });
    return Future<void>(std::move(logged));
  }

  Task<> close_transport(TimePoint deadline) {
    if (!outbound_.transport) co_return;
    const Future<void> closed(make_promise(system_, {}, forever));
    outbound_.transport->close(deadline, closed.state());
    co_await closed;
  }

  const std::shared_ptr<Cell> user_;
  const std::shared_ptr<Cell> system_;
  const Outbound outbound_;
  Cells dead_letters_;
  std::shared_ptr<Pending> terminated_;
  Runtime& runtime_ = system_->runtime();
  TimePoint began_ = now();
};

}  // namespace

void start_shutdown(Dispatcher& dispatcher, const Outbound& outbound, std::shared_ptr<Cell> dead_letters,
                    std::shared_ptr<Pending> terminated) {
  dispatcher.spawn_system("shutdown", make_factory<Shutdown>(std::ref(dispatcher), outbound, std::move(dead_letters),
                                                             std::move(terminated)));
}

Future<void> when_ended(const std::shared_ptr<Cell>& cell, Duration limit) {
  const auto ended = make_promise(cell, {}, limit);
  cell->signal(Signal::watch, ended);
  return Future<void>(ended);
}

}  // namespace askbus::detail
