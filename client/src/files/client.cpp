#include "files/client.hpp"

#include "files/transfer.hpp"

namespace askbus::files {
namespace {

/// The user's end of a transfer, where `End` is Transfer or Source.
template <class End>
class Ordered : public End {
 public:
  explicit Ordered(std::shared_ptr<Order> order) : order(std::move(order)) {}

 protected:
  /// By the time that the user hears, `work` has closed its files.
  Task<> fulfil(Task<std::uint64_t> work) {
    try {
      order->succeed(co_await work);
    } catch (...) {
      order->fail(current_error());
    }
    this->end();
  }

  /// While the server is at its limit of transfers, it tries again for as long as it has patience.
  template <class M>
  Task<typename M::Reply> ask_server(const M& message, Duration limit) {
    using namespace std::chrono_literals;
    const Selection server = this->select(order->request().remote.server.to_string()).with_timeout(limit);
    const TimePoint began = this->now();
    for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 200ms)) {
      try {
        co_return co_await this->await(server.ask(message));
      } catch (const Error& why) {
        if (why.code() != ErrorCode::overloaded || has_moved_ || this->now() + pause - began >= this->patience()) throw;
      }
      co_await this->await(this->delay(pause));
      trying_again();
    }
  }

  virtual void trying_again() {}
  void awaiting(const std::shared_ptr<detail::Pending>& pending) override { order->cancel_with_it(pending); }

  void moved(std::uint64_t done, std::uint64_t total) override {
    has_moved_ = true;
    order->report({.done = done, .total = total});
  }

  std::shared_ptr<Order> order;

 private:
  bool has_moved_ = false;
};

class Fetcher : public Ordered<Transfer> {
 public:
  using Ordered::Ordered;

  Task<> on_start() { return fulfil(fetch()); }

 private:
  Task<std::uint64_t> fetch() {
    const Request& request = order->request();
    FileWriter writer(request.local, request.overwrite);
    const Fetch fetch{percent_encode(request.remote.path)};
    const Offer offer = co_await ask_server(fetch, patience());
    co_await pull(offer, writer);
    order->commit();
    writer.publish();
    co_return offer.size;
  }
};

class Uploader : public Ordered<Source> {
  struct Begin {};

 public:
  using Handles = Messages<Begin, Read>;
  using Ordered::Ordered;

  // It must take reads while it waits for the server's answer, which on_start cannot.
  void on_start() { schedule_once({}, Begin()); }
  Task<> receive(Begin /*begin*/) { return fulfil(upload()); }

 private:
  Task<std::uint64_t> upload() {
    const Request& request = order->request();
    const Upload upload{.path = percent_encode(request.remote.path),
                        .size = open(request.local, request.remote.server.env),
                        .max_chunk = max_chunk(),
                        .overwrite = request.overwrite};
    co_await ask_server(upload, forever);  // The source's patience is the limit.
    co_return upload.size;
  }

  void moved(std::uint64_t done, std::uint64_t total) override {
    Ordered::moved(done, total);
    if (done == total) order->commit();
  }

  void trying_again() override { stay(); }
  void failed(const Error& why) override { order->fail(why); }
};

}  // namespace

void Client::receive(PlaceOrder placed) {
  const std::string server = placed.order->request().remote.server.env;
  waiting_[server].push_back(std::move(placed.order));
  start_what_fits();
}

void Client::on_terminated(const Terminated& child) {
  running_.erase(child.ref);
  start_what_fits();
}

void Client::start_what_fits() {
  for (auto& [server, orders] : waiting_) {
    while (!orders.empty() && has_room_for(server)) {
      const std::shared_ptr<Order> order = std::move(orders.front());
      orders.pop_front();
      if (order->ended()) continue;
      const EndpointOptions options = Transfer::options(++started_);
      const bool fetches = order->request().direction == Request::Direction::fetch;
      const RpcEndpointRef child = fetches ? spawn<Fetcher>(options, order) : spawn<Uploader>(options, order);
      running_.emplace(child, server);
      watch(child);
    }
  }
  std::erase_if(waiting_, [](const auto& queue) { return queue.second.empty(); });
}

bool Client::has_room_for(const std::string& server) const {
  const auto with_it = std::ranges::count_if(running_, [&](const auto& child) { return child.second == server; });
  return running_.size() < most_in_all && std::cmp_less(with_it, most_with_one_server);
}

}  // namespace askbus::files
