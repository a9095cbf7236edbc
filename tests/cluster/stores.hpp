// Real stores for a test, each in a directory of its own.
#pragma once

#include <arpa/inet.h>
#include <unistd.h>

#include <askbus/cluster.hpp>

#include <deque>
#include <thread>

#include "net/descriptor.hpp"
#include "store.hpp"
#include "stores/etcd_client.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::entities {

/// For what gives no event to wait on. Throws if it is still not so after a long time.
inline void wait_until(const std::function<bool()>& condition) {
  for (const TimePoint until = std::chrono::steady_clock::now() + Process::patience; !condition();) {
    if (std::chrono::steady_clock::now() > until) throw std::runtime_error("a condition never came true");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

/// For etcd, which cannot pick a port itself. Each test process has a loopback address of its own, so no other takes
/// the port before etcd does, or while that is down.
inline std::string free_address() {
  const auto id = static_cast<unsigned>(getpid());
  const std::string host = concat("127.", 1 + (id >> 16U) % 200, ".", (id >> 8U) % 256, ".", id % 256);
  static unsigned next_port = 20'000;  // Below those that the kernel hands out.
  for (;;) {
    const net::Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(++next_port), .sin_addr = {inet_addr(host.c_str())}};
    if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return concat(host, ":", next_port);
  }
}

/// Members of one etcd cluster, on loopback.
class Etcd {
 public:
  explicit Etcd(std::size_t size = 1, std::vector<std::string> flags = {}, std::string scheme = "http://")
      : flags_(std::move(flags)), scheme_(std::move(scheme)), members_(size) {
    for (std::size_t index = 0; index < size; ++index)
      peers_ += concat(index == 0 ? "" : ",", "m", index, "=http://", members_[index].peer);
    for (std::size_t index = 0; index < size; ++index) start(index);
  }

  [[nodiscard]] const std::string& address(std::size_t index = 0) const { return members_.at(index).client; }
  [[nodiscard]] std::string uri() const {
    std::string uri = "etcd://";
    for (const Member& each : members_) uri += each.client + (&each == &members_.back() ? "" : ",");
    return uri;
  }

  void start(std::size_t index) {
    Member& member = members_.at(index);
    std::vector<std::string> command{ETCD,
                                     concat("--name=m", index),
                                     "--data-dir=" + scratch_ / concat("m", index),
                                     "--listen-client-urls=" + scheme_ + member.client,
                                     "--advertise-client-urls=" + scheme_ + member.client,
                                     "--listen-peer-urls=http://" + member.peer,
                                     "--initial-advertise-peer-urls=http://" + member.peer,
                                     "--initial-cluster=" + peers_,
                                     "--heartbeat-interval=30",
                                     members_.size() == 1 ? "--election-timeout=150" : "--election-timeout=1000"};
    command.insert(command.end(), flags_.begin(), flags_.end());
    member.process.emplace(command);
  }
  void kill(std::size_t index) { members_.at(index).process.reset(); }

  /// Waits until that member answers.
  nlohmann::json call(std::string_view method, const nlohmann::json& request, std::size_t index = 0,
                      const ClusterOptions& options = {}) const {
    cluster::EtcdClient client(address(index), options, false);
    wait_until([&] {
      try {
        return client.call("maintenance/status", nlohmann::json::object()).contains("leader");
      } catch (const Error&) {
        return false;
      }
    });
    return client.call(method, request);
  }

  void put(std::string_view key, std::string_view value) const {
    call("kv/put", {{"key", cluster::to_base64(key)}, {"value", cluster::to_base64(value)}});
  }

  [[nodiscard]] std::size_t leader() const {
    for (std::size_t index = 0;; index = (index + 1) % members_.size()) {
      const nlohmann::json status = call("maintenance/status", nlohmann::json::object(), index);
      if (status.value("leader", "") == status.at("header").value("member_id", "none")) return index;
    }
  }

 private:
  struct Member {
    std::string client = free_address();
    std::string peer = free_address();
    std::optional<Process> process;
  };

  Scratch scratch_;
  std::vector<std::string> flags_;
  std::string scheme_;
  std::string peers_;
  std::deque<Member> members_;
};

enum class Engine : std::uint8_t { sqlite, etcd };

inline std::ostream& operator<<(std::ostream& out, Engine engine) {
  return out << (engine == Engine::etcd ? "etcd" : "sqlite");
}

/// An empty store of either kind.
class AnyStore {
 public:
  explicit AnyStore(Engine engine) {
    if (engine == Engine::etcd) std::ignore = etcd.emplace().leader();
  }

  [[nodiscard]] std::string uri() const { return etcd ? etcd->uri() : scratch / "store.db"; }
  [[nodiscard]] std::unique_ptr<cluster::Store> open() const {
    return etcd ? cluster::open_etcd({.store = uri()}, false) : cluster::open_sqlite(uri());
  }

  Scratch scratch;
  std::optional<Etcd> etcd;
};

}  // namespace askbus::test::entities
