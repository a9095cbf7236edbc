#pragma once

#include "flow/block_ledger.hpp"
#include "net/resolve.hpp"
#include "net/socket.hpp"
#include "remote/outbound/remote_recipient.hpp"

namespace askbus::detail {

/// What is dialled, and as whom.
struct DialSetup {
  HostPort address;
  LinkInfo self;
  std::optional<wire::Role> far_role;  ///< Without it, either a broker or an env will do.
  bool insecure = false;
  std::string server_key = {};  ///< For a shortcut, in place of the keys that this side knows.
  bool loopback_too = true;
  Duration heartbeat = std::chrono::seconds(1);
  Duration timeout = std::chrono::seconds(10);
  Duration longest_pause = std::chrono::milliseconds(250);  ///< Between attempts, and pings before a welcome.
};

/// A frame on its way to the socket. Whether its shared part must travel is known only when it leaves.
struct OutgoingFrame {
  explicit OutgoingFrame(zmq::message_t whole) : bytes(std::move(whole)) {}
  explicit OutgoingFrame(std::string_view whole) : bytes(whole) {}
  OutgoingFrame(std::string_view start, wire::SharedSpan rest) : bytes(start), shared(std::move(rest)) {}

  [[nodiscard]] std::size_t size() const { return bytes.size() + shared.size(); }

  zmq::message_t bytes;
  wire::SharedSpan shared;
  std::size_t size_as_sent = 0;
};

/// One socket to one IP address, from its connect to its end. It is never redialled, since libzmq's own redialling
/// loses or misdelivers frames. It belongs to its loop's thread.
class Connection {
 public:
  enum class State : std::uint8_t {
    connecting,
    ready,     ///< ZeroMQ's handshake is done, and the listener does not yet know who this is.
    greeting,  ///< It has said hello.
    up,
  };

  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void on_welcome(const LinkInfo& far_end) = 0;
    virtual void on_frame(const wire::Frame& frame) = 0;

    /// It is ready, or has broken. It cannot be destroyed from within this call.
    virtual void on_change() = 0;
  };

  /// A public key that the far end may have.
  struct ServerKey {
    std::string key;
    Rights rights;
  };

  struct Break {
    Error why;
    bool on_purpose = false;
    bool may_be_the_key = false;
    bool was_answered = false;  ///< Something listens there.
  };

  /// `key` is null without keys. Throws if it cannot have a socket.
  Connection(net::EventLoop& loop, const DialSetup& setup, net::IpAddress address, const ServerKey* key, Owner& owner,
             TimePoint now);

  /// Says bye, if it has been welcomed.
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  [[nodiscard]] const net::IpAddress& address() const { return address_; }
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const std::optional<Break>& broken() const { return broken_; }

  /// When the last frame came, or as of the last tick() the last byte.
  [[nodiscard]] TimePoint heard() const { return heard_; }

  void say_hello(TimePoint now);
  void send(OutgoingFrame frame, Lane lane);
  void break_off(ErrorCode code, std::string_view why, bool on_purpose = false);

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

 private:
  /// Between the welcome of a shortcut and its coming up.
  struct Timing {
    LinkInfo far_end;
    TimePoint asked;
    std::uint64_t pings = 0;
  };

  bool read();
  void take(const wire::Frame& frame);
  void take_welcome(const wire::Welcome& welcome);
  void time_path();
  void end_timing();
  void come_up(const LinkInfo& far_end);
  void on_event(int event, int value);
  void on_failed_handshake(int event, int value);
  void say(const wire::Header& header);
  void drain(TimePoint now);
  bool transmit(OutgoingFrame& frame);
  bool transmit(zmq::message_t& frame);

  net::EventLoop& loop_;
  const DialSetup& setup_;
  const net::IpAddress address_;
  const ServerKey* const key_;
  Owner& owner_;
  net::Socket socket_;
  LinkQueue<OutgoingFrame> queue_;
  std::optional<BlockLedger> ledger_;  // If the far end copies.
  int descriptor_ = -1;
  State state_ = State::connecting;
  std::optional<Break> broken_;
  TimePoint heard_;
  TimePoint greeted_;
  std::optional<Timing> timing_;
  TimePoint next_ping_;
};

}  // namespace askbus::detail
