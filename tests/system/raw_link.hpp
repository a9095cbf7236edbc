// The dialling side of a link and of a session, written out by hand, so that a test can get any part of it wrong.
#pragma once

#include <askbus/address.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "net/descriptor.hpp"
#include "support/process.hpp"
#include "support/proxy.hpp"
#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::test {

/// A TCP connection that knows as much of ZeroMQ's framing as a DEALER without keys needs.
class RawLink {
 public:
  explicit RawLink(const std::string& address) : socket_(connect_to(address), "connect") {
    const timeval patience{.tv_sec = Process::patience / std::chrono::seconds(1), .tv_usec = 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  /// ZeroMQ's greeting and its READY command.
  static std::string handshake() {
    using std::string_literals::operator""s;
    std::string greeting = "\xff\0\0\0\0\0\0\0\0\x7f\3\0NULL"s;
    greeting.resize(greeting_size);
    return greeting + "\4\34\5READY\13Socket-Type\0\0\0\6DEALER"s;
  }

  /// What goes before one part of a message.
  static std::string part_head(std::uint64_t size, bool more = false) {
    std::string head(1, more ? '\3' : '\2');
    for (int shift = 56; shift >= 0; shift -= 8) head += static_cast<char>(size >> shift);
    return head;
  }

  static std::string part(std::string_view bytes, bool more = false) {
    return part_head(bytes.size(), more).append(bytes);
  }

  static wire::Hello hello(std::string_view name) { return {.name = name, .incarnation = 7, .timeout_ms = 3'600'000}; }

  /// The far end is free to hang up, so a failure is not one of the test's.
  void write(std::string_view bytes) { send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  /// libzmq takes no message until it has sent its own half.
  RawLink& shake_hands() {
    if (std::exchange(greeted_, true)) return *this;
    write(handshake());
    read(greeting_size);
    read_part();
    return *this;
  }

  void say_bytes(std::string_view frame) { shake_hands().write(part(frame)); }
  void say(const wire::Header& header, std::string_view payload = {}) {
    say_bytes(wire::encode_frame(header, payload).view());
  }

  /// It lasts until the next call.
  wire::Frame next() { return wire::decode_frame(frame_ = read_part()); }

  template <class Kind>
  Kind next_of_kind() {
    wire::Frame frame = next();
    while (frame.as<Kind>() == nullptr) frame = next();
    return *frame.as<Kind>();
  }

  /// Waits for a welcome or a rejection: "welcome", or the code and the text.
  std::string verdict() {
    for (wire::Frame frame = next(); frame.as<wire::Welcome>() == nullptr; frame = next()) {
      if (const auto* no = frame.as<wire::Reject>()) return std::string(no->code).append(": ").append(no->text);
    }
    return "welcome";
  }

  std::string verdict_on(const wire::Header& header) { return say(header), verdict(); }

  /// Waits for the far end to close the connection.
  bool is_cut() {
    std::array<char, 4096> ignored{};
    ssize_t count = 1;
    while (count > 0) count = recv(socket_.get(), ignored.data(), ignored.size(), 0);
    return count == 0 || errno == ECONNRESET;
  }

 private:
  static constexpr std::size_t greeting_size = 64;

  std::string read(std::size_t size) {
    std::string bytes(size, '\0');
    if (size > 0 && recv(socket_.get(), bytes.data(), size, MSG_WAITALL) != std::ssize(bytes))
      throw std::runtime_error("the connection closed, or stayed silent");
    return bytes;
  }

  std::string read_part() {
    const bool is_long = (read(1)[0] & 2) != 0;
    std::size_t size = 0;
    for (const unsigned char byte : read(is_long ? 8 : 1)) size = (size << 8U) | byte;
    return read(size);
  }

  net::Descriptor socket_;
  bool greeted_ = false;
  std::string frame_;
};

/// An open session with `peer`, which listens at `address` or is on the broker there. It acknowledges nothing unasked.
class RawSession {
 public:
  using Header = wire::SessionHeader;

  RawSession(const std::string& address, std::string name, EnvId peer)
      : link(address), name_(std::move(name)), peer_(std::move(peer)) {
    const std::string verdict = link.verdict_on(RawLink::hello(name_));
    if (verdict != "welcome") throw std::runtime_error(verdict);
    header = {.from = name_, .from_incarnation = 7, .to = peer_.name, .to_incarnation = peer_.incarnation, .token = 1};
    signal(Header::probe);
    header.peer_token = link.next_of_kind<Header>().token;
    signal(Header::answer);
  }

  void send_bytes(std::string_view envelopes) {
    ++header.sequence;
    link.say(header, envelopes);
  }

  void send(const wire::Envelope& envelope) { send_bytes(encoded(envelope)); }

  static std::string encoded(const wire::Envelope& envelope) {
    wire::Buffer bytes;
    wire::write_envelope(bytes, envelope);
    return std::string(bytes.view());
  }

  /// The first envelope of the next new frame. It lasts until the link is read again.
  wire::Envelope receive() {
    for (;;) {
      const wire::Frame frame = link.next();
      const auto* const heard = frame.as<Header>();
      if (heard == nullptr) continue;
      if (heard->has(Header::reset)) throw std::runtime_error("the session was reset");
      if (heard->has(Header::probe)) signal(Header::answer);
      wire::EnvelopeReader reader(frame.payload);
      if (heard->sequence > received_ && reader.next()) return received_ = heard->sequence, *reader;
    }
  }

  /// "reply", or the error's code and text.
  std::string ask(std::string_view path, std::string_view type, std::string_view body) {
    send({.kind = wire::Kind::ask, .route = {.target = path}, .id = header.sequence + 1, .type = type, .body = body});
    return outcome(receive());
  }

  static std::string outcome(const wire::Envelope& answer) {
    if (answer.kind != wire::Kind::error) return std::string(to_string(answer.kind));
    const Error error = wire::decode_failure(answer.body);
    return std::string(to_string(error.code())) + ": " + error.what();
  }

  /// Throws if none comes.
  void await_reset() {
    while (!link.next_of_kind<Header>().has(Header::reset)) {
    }
  }

  RawLink link;
  Header header;  ///< Of the last frame that it sent.

 private:
  void signal(std::uint64_t flags) {
    Header flagged = header;
    flagged.flags = flags;
    link.say(flagged);
  }

  std::string name_;
  EnvId peer_;
  std::uint64_t received_ = 0;
};

}  // namespace askbus::test
