#include "tap/live.hpp"

#include <list>

#include "names.hpp"
#include "remote/zmq/dialer.hpp"
#include "tap/traffic.hpp"

namespace askbus::cli {
namespace {

TimePoint clock_now() { return std::chrono::steady_clock::now(); }

/// The link to one tap point. It passes the frames on, and says what it has missed.
class Attachment final : detail::Dialer::Handler {
 public:
  Attachment(net::EventLoop& loop, const std::string& address, const EnvOptions& options, Traffic& traffic, Sink& sink)
      : address_(address),
        connect_timeout_(options.connect_timeout),
        traffic_(traffic),
        sink_(sink),
        dialer_(loop,
                {.address = HostPort::parse(address),
                 .self = {.role = wire::Role::tap,
                          .name = "tap",
                          .incarnation = new_incarnation(),
                          .max_message_size = largest_max_message_size},
                 .insecure = options.insecure},
                *this) {}

  [[nodiscard]] bool has_attached() const { return far_incarnation_.has_value(); }

  /// Whether the first contact has been made, or has failed once.
  [[nodiscard]] bool has_tried() const { return has_attached() || failure_; }

  /// Returns when to call it next. Throws if the first contact is refused, or fails while the tap is `alone`.
  TimePoint tick(TimePoint now, bool alone) {
    const TimePoint next = dialer_.tick(now);
    if (has_attached()) return next;
    if (failure_ && failure_->code() != ErrorCode::unreachable) throw Error(*failure_);
    if (!alone && failure_ && !std::exchange(reported_, true)) remark(failure_->what(), "; trying again");
    if (!alone) return next;
    const TimePoint deadline = after(began_, connect_timeout_);
    if (now < deadline) return std::min(next, deadline);
    const std::string cause = failure_ ? failure_->what() : concat(address_, " has not answered");
    throw Error(ErrorCode::unreachable,
                concat(cause, " (tried for ", format_duration(connect_timeout_), ", connect_timeout)"));
  }

 private:
  void remark(const auto&... parts) { sink_.remark(concat(parts...)); }

  void on_up(LinkId /*link*/, const LinkInfo& far_end) override {
    up_ = true;
    const std::optional<std::uint64_t> before = std::exchange(far_incarnation_, far_end.incarnation);
    if (!before) return reported_ ? remark("attached to ", address_) : void();
    if (before == far_incarnation_) return remark("attached to ", address_, " again");
    remark("attached to ", address_, " again. It has restarted, so its last frames may have been missed");
    last_number_ = 0;
  }

  void on_frame(LinkId /*link*/, const wire::Frame& frame) override {
    const auto* record = frame.as<wire::TapRecord>();
    if (record == nullptr) return;
    const std::uint64_t before = record->number - (frame.payload.empty() ? 0 : 1);
    if (last_number_ && before > *last_number_) remark("missed ", before - *last_number_, " frames at ", address_);
    last_number_ = record->number;
    try {
      if (!frame.payload.empty()) traffic_.take(record->time_us, frame.payload);
    } catch (const Error& why) {
      remark("a malformed frame at ", address_, ", ", why.what());
    }
  }

  void on_down(LinkId /*link*/, const Error& why, bool /*on_purpose*/) override {
    failure_ = why;
    if (std::exchange(up_, false)) remark(why.what(), "; trying again");
  }

  void on_tick_due() override {}  // The loop ticks before every wait.

  std::string address_;
  Duration connect_timeout_;
  Traffic& traffic_;
  Sink& sink_;
  TimePoint began_ = clock_now();
  std::optional<Error> failure_;
  bool up_ = false;
  bool reported_ = false;
  std::optional<std::uint64_t> far_incarnation_;
  std::optional<std::uint64_t> last_number_;
  detail::Dialer dialer_;
};

/// Envs spread their traffic over all the brokers behind a name. A name with one, or none yet, is left to be followed.
std::set<std::string> brokers_behind(const std::string& name, const EnvOptions& options) try {
  auto lookup = net::resolve_in_background(HostPort::parse(name), true, "dial");
  if (lookup.wait_for(std::min<Duration>(options.connect_timeout, std::chrono::seconds(2))) ==
      std::future_status::timeout)
    return {name};
  const std::vector<net::IpAddress> found = lookup.get();
  std::set<std::string> addresses;
  for (const net::IpAddress& each : found) {
    if (each.ipv6 == found.front().ipv6) addresses.insert(each.numeric.to_string());
  }
  return addresses.size() > 1 ? addresses : std::set{name};
} catch (const Error&) {
  return {name};
}

}  // namespace

void tap_live(const EnvOptions& options, Sink& sink, const std::stop_token& stop,
              const std::function<void()>& on_ready) {
  Traffic traffic([&sink](const Event& event) { sink.show(event); });
  net::EventLoop loop(Log(options.log), options.keys);
  std::list<Attachment> attachments;
  for (const std::string& address : options.brokers) {
    for (const std::string& each : brokers_behind(address, options))
      attachments.emplace_back(loop, each, options, traffic, sink);
  }

  const std::stop_callback wake(stop, [&loop] { loop.poller.wake(); });
  for (bool ready = false; !stop.stop_requested() && !sink.done();) {
    TimePoint next = never;
    const bool alone = std::ranges::none_of(attachments, &Attachment::has_attached);
    for (Attachment& attachment : attachments) next = std::min(next, attachment.tick(clock_now(), alone));
    if (!ready && !alone && std::ranges::all_of(attachments, &Attachment::has_tried)) {
      ready = true;
      on_ready();
    }
    loop.poller.wait(next);
    net::Brake::Hold brake(loop.brake);  // Printing may block, and libzmq would take in all that is sent meanwhile.
    brake.apply_and_wait();
    loop.poller.read();
    loop.heap_pin.expire(std::chrono::steady_clock::now());
    sink.flush();
  }
}

}  // namespace askbus::cli
