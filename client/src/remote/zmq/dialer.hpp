#pragma once

#include <future>
#include <optional>

#include "net/resolve.hpp"
#include "net/socket.hpp"

namespace askbus::detail {

/// The dialling side of one link: it resolves, connects, says hello, pings, and when the link fails starts over.
/// It belongs to its loop's thread.
class Dialer {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_up(LinkId link, const LinkInfo& far_end) = 0;
    virtual void on_frame(LinkId link, const wire::Frame& frame) = 0;

    /// After the link's last frame, and for each attempt that fails. The code is `unreachable` unless it was refused.
    virtual void on_down(LinkId link, const Error& why, bool on_purpose) = 0;

    /// tick() must be called before the loop waits again.
    virtual void on_tick_due() = 0;
  };

  struct Setup {
    HostPort address;
    LinkInfo self;
    std::optional<wire::Role> far_role;  ///< Without it, either a broker or an env will do.
    bool insecure = false;
    Duration heartbeat = std::chrono::seconds(1);
    Duration timeout = std::chrono::seconds(10);
    Duration longest_pause = std::chrono::milliseconds(250);  ///< Between attempts, and pings before a welcome.
  };

  Dialer(net::EventLoop& loop, Setup setup, Handler& handler);

  /// Says bye, if the link is up.
  ~Dialer();
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;

  [[nodiscard]] LinkId id() const { return id_; }

  /// Drops the frame unless the link is up.
  void send(zmq::message_t frame);

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  /// Whether destroying it would have to wait for a name server.
  [[nodiscard]] bool resolving() const;

 private:
  struct Break {
    Error why;
    bool on_purpose = false;
    bool try_next_key = false;
  };

  /// A public key that the far end may have.
  struct Candidate {
    std::string key;
    Rights rights;
  };

  [[nodiscard]] Duration longest_pause() const;
  void attempt(TimePoint now);
  void offer_key();
  void on_failed_handshake(int event, int value);
  void connect(const net::IpAddress& address, TimePoint now);
  bool read();
  void take(const wire::Frame& frame);
  void take_welcome(const wire::Welcome& welcome);
  void on_event(int event, int value);
  void say(const wire::Header& header);
  void transmit(zmq::message_t& frame);
  void break_off(ErrorCode code, std::string_view why, bool on_purpose = false);
  void start_over(const Break& cause, TimePoint now);

  net::EventLoop& loop_;
  Setup setup_;
  Handler& handler_;
  LinkId id_;

  std::future<std::vector<net::IpAddress>> addresses_;
  std::size_t attempts_ = 0;
  std::vector<Candidate> candidates_;  // Tried in turn, since an address does not say whose it is.
  std::size_t candidate_ = 0;
  std::size_t candidates_tried_ = 0;
  Duration pause_{};
  TimePoint next_attempt_;

  std::unique_ptr<net::Socket> socket_;  // One for each attempt: libzmq's own redialling loses or misdelivers frames.
  bool up_ = false;
  std::optional<Break> broken_;
  TimePoint heard_;
  bool heard_since_tick_ = false;
  TimePoint next_ping_;
};

}  // namespace askbus::detail
