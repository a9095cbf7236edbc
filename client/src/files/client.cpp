#include "files/client.hpp"

#include "files/transfer.hpp"

namespace askbus::files {
namespace {

using Refs = std::vector<RpcEndpointRef>;

/// The user's end of a transfer, where `End` is Transfer or Source.
template <class End>
class Requested : public End {
 public:
  explicit Requested(std::shared_ptr<TransferRequest> transfer) : transfer(std::move(transfer)) {}

 protected:
  /// By the time that the user hears, `work` has closed its files.
  Task<> fulfil(Task<std::uint64_t> work) {
    try {
      transfer->succeed(co_await work);
    } catch (...) {
      transfer->fail(current_error());
    }
    this->end();
  }

  /// While the server is at its limit of transfers, it tries again for up to stall_limit().
  template <class M>
  Task<typename M::Reply> ask_server(const M& message, Duration limit) {
    using namespace std::chrono_literals;
    const Selection server = this->select(transfer->request().remote.server.to_string()).with_timeout(limit);
    const TimePoint began = this->now();
    for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 200ms)) {
      std::exception_ptr not_found;
      try {
        co_return co_await this->await(server.ask(message));
      } catch (const Error& why) {
        if (why.code() == ErrorCode::not_found && !why.may_have_run()) {
          not_found = std::current_exception();
        } else if (why.code() != ErrorCode::overloaded || has_moved_ ||
                   this->now() + pause - began >= this->stall_limit()) {
          throw;
        }
      }
      if (not_found && Refs(co_await this->await(server.identify())).empty())
        throw Error(ErrorCode::not_found, "that env has no file server (file_server)");
      if (not_found) std::rethrow_exception(not_found);
      co_await this->await(this->delay(pause));
      trying_again();
    }
  }

  virtual void trying_again() {}
  void awaiting(const std::shared_ptr<detail::Pending>& pending) override { transfer->cancel_with_it(pending); }

  void moved(std::uint64_t done, std::uint64_t total) override {
    has_moved_ = true;
    transfer->report({.done = done, .total = total});
  }

  std::shared_ptr<TransferRequest> transfer;

 private:
  bool has_moved_ = false;
};

class Fetcher : public Requested<Transfer> {
 public:
  using Requested::Requested;

  Task<> on_start() { return fulfil(fetch()); }

 private:
  Task<std::uint64_t> fetch() {
    const Request& request = transfer->request();
    FileWriter writer(request.local, request.overwrite);
    const Fetch fetch{percent_encode(request.remote.path, "/")};
    const Offer offer = co_await ask_server(fetch, stall_limit());
    co_await pull(offer, writer);
    transfer->commit();
    writer.publish();
    co_return offer.size;
  }
};

class Uploader : public Requested<Source> {
  struct Begin {};

 public:
  using Handles = Messages<Begin, Read>;
  using Requested::Requested;

  // It must take the Read while it waits for the server's answer, which on_start cannot.
  void on_start() { schedule_once({}, Begin()); }
  Task<> receive(Begin /*begin*/) { return fulfil(upload()); }

 private:
  Task<std::uint64_t> upload() {
    const Request& request = transfer->request();
    const Upload upload{.path = percent_encode(request.remote.path, "/"),
                        .size = open(request.local, request.remote.server.env),
                        .max_chunk = max_chunk(),
                        .overwrite = request.overwrite};
    co_await ask_server(upload, forever);  // The source's stall_limit() is the limit.
    co_return upload.size;
  }

  void moved(std::uint64_t done, std::uint64_t total) override {
    Requested::moved(done, total);
    if (done == total) transfer->commit();
  }

  void trying_again() override { note_progress(); }
  void failed(const Error& why) override { transfer->fail(why); }
};

}  // namespace

void Client::receive(StartTransfer message) {
  const std::string server = message.transfer->request().remote.server.env;
  waiting_[server].push_back(std::move(message.transfer));
  start_what_fits();
}

void Client::on_terminated(const Terminated& child) {
  running_.erase(child.ref);
  start_what_fits();
}

void Client::start_what_fits() {
  for (auto& [server, transfers] : waiting_) {
    while (!transfers.empty() && has_room_for(server)) {
      const std::shared_ptr<TransferRequest> transfer = std::move(transfers.front());
      transfers.pop_front();
      if (transfer->ended()) continue;
      const EndpointOptions options = Transfer::options(++started_);
      const bool fetches = transfer->request().direction == Request::Direction::fetch;
      const RpcEndpointRef child = fetches ? spawn<Fetcher>(options, transfer) : spawn<Uploader>(options, transfer);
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
