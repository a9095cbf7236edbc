// Core NATS with its C client. The client either writes each message at once or gathers them for a flusher thread,
// which sleeps 1 ms before each write. Which is faster depends on the case, so both are tried.
#include <nats/nats.h>
#include <unistd.h>

#include <memory>
#include <utility>

#include "bench/rival.hpp"

namespace askbus::bench {
namespace {

constexpr int patience_ms = 60'000;
using Message = std::unique_ptr<natsMsg, decltype(&natsMsg_Destroy)>;

void check(natsStatus status) {
  if (status != NATS_OK) throw std::runtime_error(natsStatus_GetText(status));
}

/// It lasts as long as the process.
class Connection {
 public:
  Connection(const std::string& address, bool at_once) : subject(at_once ? "a" : "g") {
    natsOptions* options = nullptr;
    check(natsOptions_Create(&options));
    check(natsOptions_SetURL(options, ("nats://" + address).c_str()));
    check(natsOptions_SetSendAsap(options, at_once));
    check(natsConnection_Connect(&handle, options));
  }

  [[nodiscard]] Message request(const char* to, const std::string& bytes) const {
    natsMsg* reply = nullptr;
    check(natsConnection_Request(&reply, handle, to, bytes.data(), static_cast<int>(bytes.size()), patience_ms));
    return {reply, natsMsg_Destroy};
  }

  const char* subject;  ///< Of the server's connection that writes in the same way. Short ones are faster.
  natsConnection* handle = nullptr;
};

// An empty request asks how many messages have arrived.
void answer(natsConnection* connection, natsSubscription* /*subscription*/, natsMsg* taken, void* count) {
  const Message message(taken, natsMsg_Destroy);
  std::size_t& arrived = *static_cast<std::size_t*>(count);
  const char* const reply_to = natsMsg_GetReply(taken);
  if (reply_to == nullptr) {
    ++arrived;
  } else if (natsMsg_GetDataLength(taken) > 0) {
    natsConnection_Publish(connection, reply_to, natsMsg_GetData(taken), natsMsg_GetDataLength(taken));
  } else {
    natsConnection_PublishString(connection, reply_to, std::to_string(std::exchange(arrived, 0)).c_str());
  }
}

void serve(const std::string& address) {
  std::size_t arrived = 0;
  for (const bool at_once : {true, false}) {
    const Connection connection(address, at_once);
    natsSubscription* subscription = nullptr;
    check(natsConnection_Subscribe(&subscription, connection.handle, connection.subject, answer, &arrived));
    check(natsSubscription_SetPendingLimits(subscription, -1, -1));  // Past a limit it would drop messages.
    check(natsConnection_Flush(connection.handle));
  }
  std::cerr << "ready " + address + "\n";
  pause();
}

void pipeline(const Trial& trial, const Connection& from, const char* to) {
  const std::string inbox = std::string("r") + from.subject + to;
  natsSubscription* replies = nullptr;
  check(natsConnection_SubscribeSync(&replies, from.handle, inbox.c_str()));
  const auto size = static_cast<int>(trial.payload.size());
  trial.ask_at_once(
      [&] { check(natsConnection_PublishRequest(from.handle, to, inbox.c_str(), trial.payload.data(), size)); },
      [&] {
        natsMsg* reply = nullptr;
        check(natsSubscription_NextMsg(&reply, replies, patience_ms));
        natsMsg_Destroy(reply);
      });
  natsSubscription_Destroy(replies);
}

void drive(const Trial& trial) {
  const Connection at_once(trial.address, true);
  trial.ask_in_turn([&] { std::ignore = at_once.request(at_once.subject, trial.payload); });
  if (trial.paced()) return;
  const Connection gathered(trial.address, false);
  for (const Connection* from : {&at_once, &gathered}) {
    for (const char* to : {at_once.subject, gathered.subject}) pipeline(trial, *from, to);
  }
  const auto size = static_cast<int>(trial.payload.size());
  trial.send_many([&] { check(natsConnection_Publish(gathered.handle, gathered.subject, trial.payload.data(), size)); },
                  [&] { return std::stoul(natsMsg_GetData(gathered.request(gathered.subject, "").get())); });
}

}  // namespace
}  // namespace askbus::bench

int main(int argc, char** argv) {
  return askbus::bench::run_rival(argc, argv, askbus::bench::serve, askbus::bench::drive);
}
