// Core NATS with no client library: one thread speaks its text protocol on a socket. With no timeouts, reconnection or
// dispatch, it shows what nats-server itself can do. After a first argument of --spin, a reader looks again for a while
// before it sleeps, as askbus does.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <charconv>
#include <cstring>
#include <system_error>
#include <utility>

#include "bench/rival.hpp"

namespace askbus::bench {
namespace {

// Short, since the server parses and looks up the subject of every message.
constexpr std::string_view request_subject = "q";
constexpr std::string_view reply_subject = "r";

constexpr std::string_view line_end = "\r\n";
constexpr std::size_t full_write = std::size_t{64} << 10U;

enum class Wait : std::uint8_t { sleep, spin };

std::size_t checked(ssize_t result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return static_cast<std::size_t>(result);
}

/// Subscribed to one subject. It writes when it has nothing left to read, or a full write. It lasts as long as the
/// process.
class NatsSocket {
 public:
  /// The body lasts until the next call of receive().
  struct Delivery {
    bool wants_reply;
    std::string_view body;
  };

  NatsSocket(const std::string& address, std::string_view subject, Wait wait)
      : socket_(dial(address)), wait_(wait), bare_head_size_(std::string_view("MSG  1 ").size() + subject.size()) {
    out_.append("CONNECT {\"verbose\":false}\r\nSUB ").append(subject).append(" 1\r\nPING\r\n");
    while (take_line() != "PONG") {
    }
  }

  void publish(std::string_view subject, std::string_view reply_to, std::string_view body) {
    out_.append("PUB ").append(subject) += ' ';
    if (!reply_to.empty()) out_.append(reply_to) += ' ';
    out_.append(std::to_string(body.size())).append(line_end).append(body).append(line_end);
    if (out_.size() >= full_write) write_all();
  }

  Delivery receive() {
    std::string_view head = take_line();
    for (; !head.starts_with("MSG "); head = take_line()) {
      if (head == "PING") out_ += "PONG\r\n";
    }
    // MSG SUBJECT 1 [REPLY_TO] SIZE
    const std::size_t size_at = head.rfind(' ') + 1;
    std::size_t size = 0;
    std::from_chars(head.data() + size_at, head.data() + head.size(), size);
    while (unread_.size() < size + line_end.size()) read_more();
    return {.wants_reply = size_at > bare_head_size_, .body = take(size)};
  }

 private:
  static int dial(const std::string& address) {
    const std::size_t colon = address.rfind(':');
    sockaddr_in server{.sin_family = AF_INET, .sin_port = htons(std::stoi(address.substr(colon + 1)))};
    if (inet_pton(AF_INET, address.substr(0, colon).c_str(), &server.sin_addr) != 1)
      throw std::runtime_error("write IPV4:PORT");
    const auto handle = static_cast<int>(checked(socket(AF_INET, SOCK_STREAM, 0), "socket"));
    const int yes = 1;
    checked(setsockopt(handle, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes), "setsockopt");
    checked(connect(handle, reinterpret_cast<const sockaddr*>(&server), sizeof server), "connect");
    return handle;
  }

  /// And the line end after it.
  std::string_view take(std::size_t size) {
    const std::string_view taken = unread_.substr(0, size);
    unread_.remove_prefix(size + line_end.size());
    return taken;
  }

  std::string_view take_line() {
    std::size_t size = 0;
    while ((size = unread_.find(line_end)) == std::string_view::npos) read_more();
    const std::string_view line = take(size);
    if (line.starts_with("-ERR")) throw std::runtime_error(std::string(line));
    return line;
  }

  void write_all() {
    for (std::string_view rest = out_; !rest.empty();)
      rest.remove_prefix(checked(send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL), "send"));
    out_.clear();
  }

  void read_more() {
    write_all();
    const std::size_t kept = unread_.size();
    if (kept > 0) std::memmove(in_.data(), unread_.data(), kept);
    const auto read = [&](int flags) { return recv(socket_, in_.data() + kept, in_.size() - kept, flags); };
    ssize_t count = -1;
    if (wait_ == Wait::spin) {
      const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
      while ((count = read(MSG_DONTWAIT)) < 0 && std::chrono::steady_clock::now() < until) std::this_thread::yield();
    }
    if (count < 0) count = read(0);
    if (count == 0) throw std::runtime_error("nats-server closed the connection");
    unread_ = {in_.data(), kept + checked(count, "recv")};
  }

  int socket_;
  Wait wait_;
  std::size_t bare_head_size_;  ///< Where the size starts in the head of a message that wants no reply.
  std::string out_;
  std::vector<char> in_ = std::vector<char>(std::size_t{2} << 20U);  ///< Twice the server's largest message.
  std::string_view unread_;
};

// An empty request asks how many messages have arrived.
template <Wait wait>
void serve(const std::string& address) {
  NatsSocket nats(address, request_subject, wait);
  std::cerr << "ready " + address + "\n";
  for (std::size_t arrived = 0;;) {
    const auto [wants_reply, body] = nats.receive();
    if (!wants_reply) {
      ++arrived;
    } else if (!body.empty()) {
      nats.publish(reply_subject, {}, body);
    } else {
      nats.publish(reply_subject, {}, std::to_string(std::exchange(arrived, 0)));
    }
  }
}

template <Wait wait>
void drive(const Trial& trial) {
  NatsSocket nats(trial.address, reply_subject, wait);
  const auto ask = [&] { nats.publish(request_subject, reply_subject, trial.payload); };
  const auto await = [&] { nats.receive(); };
  trial.ask_in_turn([&] {
    ask();
    await();
  });
  if (trial.paced()) return;
  trial.ask_at_once(ask, await);
  trial.send_many([&] { nats.publish(request_subject, {}, trial.payload); },
                  [&] {
                    nats.publish(request_subject, reply_subject, {});
                    return std::stoul(std::string(nats.receive().body));
                  });
}

}  // namespace
}  // namespace askbus::bench

int main(int argc, char** argv) {
  namespace bench = askbus::bench;
  using enum bench::Wait;
  if (argc > 1 && std::string_view(argv[1]) == "--spin")
    return bench::run_rival(argc - 1, argv + 1, bench::serve<spin>, bench::drive<spin>);
  return bench::run_rival(argc, argv, bench::serve<sleep>, bench::drive<sleep>);
}
