#include "remote/poll_loop.hpp"

#include <climits>
#include <thread>

#include "net/listener.hpp"
#include "remote/dialer.hpp"
#include "remote/exchange.hpp"
#include "remote/standby.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"
#include "thread.hpp"

namespace askbus::remote {
namespace {

TimePoint clock_now() { return std::chrono::steady_clock::now(); }

std::string address_to_advertise(const std::string& wanted, const net::IpAddress& bound) {
  HostPort address = wanted.empty() ? bound.numeric : HostPort::parse(wanted);
  if (address.port == 0) address.port = bound.numeric.port;
  if (wanted.empty() && bound.wildcard) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    address.host = name.data();
  }
  return address.to_string();
}

}  // namespace

class PollLoop::Sockets final : Network, Dialer::Handler, net::Listener::Handler, detail::Baton::Loop {
 public:
  explicit Sockets(const std::shared_ptr<detail::Runtime>& runtime)
      : options_(runtime->options()),
        baton_(runtime->engine().baton()),
        self_{.name = runtime->id().name,
              .incarnation = runtime->id().incarnation,
              .max_message_size = options_.max_message_size},
        loop_(std::make_shared<net::Loop>(runtime->log(), options_.keys)),
        listener_(options_.listen.empty()
                      ? nullptr
                      : std::make_unique<net::Listener>(*loop_, options_.listen, options_.insecure, self_,
                                                        static_cast<net::Listener::Handler&>(*this))),
        exchange_(runtime, *this, [weak = std::weak_ptr(loop_)] {
          if (const auto loop = weak.lock()) loop->poller.wake();
        }) {
    runtime->set_link_stats([meter = loop_->shared_meter] { return meter->read(); });
  }

  Exchange& exchange() { return exchange_; }
  [[nodiscard]] const net::Listener* listener() const { return listener_.get(); }

  void start() {
    thread_ = start_thread([this](const std::stop_token& stop) { run(stop); });
  }

 private:
  using Round = detail::Baton::Round;

  void run(const std::stop_token& stop) {
    detail::this_thread().may_block = false;
    const std::stop_callback wake(stop, [this] { loop_->poller.wake(); });
    std::unique_lock held = baton_.hold();

    while (!stop.stop_requested()) {
      const TimePoint next = planned_ = go_round();
      const bool more = loop_->poller.has_more();
      if (exchange_.closed()) break;
      held.unlock();
      const TimePoint now = clock_now();
      if (is_borrowed(now)) {
        loop_->io_thread.wait_its_turn(true);
        baton_.stand_by([this] { standby_.wait(); });
      } else if (next <= now) {
        std::this_thread::yield();  // To the senders who are filling a frame.
      } else if (!more) {
        loop_->poller.sleep(next, [this](TimePoint at) { return is_borrowed(at); });
      }
      held = baton_.hold();
    }
    baton_.offer(nullptr);
    if (listener_) listener_->say_bye();
    listener_ = nullptr;
    dialers_.clear();
  }

  [[nodiscard]] bool is_borrowed(TimePoint now) const { return standby_.is_on(now) && !baton_.handed_back(); }

  /// Returns when to go round next.
  TimePoint go_round() {
    const TimePoint now = clock_now();
    if (listener_) listener_->tick(now);
    loop_->poller.read();
    if (now >= next_dialer_tick_) tick_dialers(now);
    const TimePoint next_listener_tick = listener_ ? listener_->tick(now) : never;
    const TimePoint next_work = exchange_.work(clock_now());
    baton_.offer(loop_->meter.up.get() > 0 && !exchange_.closed() ? this : nullptr);
    return std::min({next_work, next_dialer_tick_, next_listener_tick});
  }

  // Baton::Loop
  Round go_round_borrowed(TimePoint now) override {
    const auto frames = [this] { return loop_->meter.frames_received.get() + loop_->meter.frames_sent.get(); };
    const std::uint64_t before = frames();
    standby_.extend(now);
    TimePoint next = go_round();
    if (next <= clock_now()) next = go_round();  // It left a frame open, most likely for this very thread.
    if (next < planned_ || loop_->poller.has_more() || exchange_.closed()) {
      planned_ = {};
      loop_->poller.wake();
    }
    return frames() == before ? Round::idle : Round::busy;
  }

  void take_back() override {
    standby_.end();
    loop_->poller.wake();
  }

  void tick_dialers(TimePoint now) {
    TimePoint next = never;
    for (const auto& [id, dialer] : dialers_) next = std::min(next, dialer->tick(now));
    std::erase_if(retired_, [](const auto& dialer) { return !dialer->resolving(); });
    next_dialer_tick_ = next;
  }

  // Network
  LinkId dial(const std::string& address, wire::Role role) override {
    const Dialer::Setup setup{.address = HostPort::parse(address),
                              .self = self_,
                              .far_role = role,
                              .insecure = options_.insecure,
                              .heartbeat = options_.heartbeat,
                              .timeout = options_.peer_timeout,
                              .longest_pause = std::min(options_.reconnect_grace / 8, options_.heartbeat / 4)};
    auto dialer = std::make_unique<Dialer>(*loop_, setup, static_cast<Dialer::Handler&>(*this));
    const LinkId id = dialer->id();
    dialers_[id] = std::move(dialer);
    on_tick_due();
    return id;
  }

  void hang_up(LinkId link) override {
    auto dialer = std::move(dialers_.extract(link).mapped());
    if (dialer->resolving()) retired_.push_back(std::move(dialer));
  }

  void send(LinkId link, const wire::Header& header, std::string_view payload) override {
    const wire::Buffer head = wire::encode_frame(header);
    zmq::message_t frame(head.size() + payload.size());
    head.view().copy(frame.data<char>(), head.size());
    payload.copy(frame.data<char>() + head.size(), payload.size());
    if (listener_ && !payload.empty()) listener_->tap_point().record(frame.to_string_view());
    if (const auto dialer = dialers_.find(link); dialer != dialers_.end())
      return dialer->second->send(std::move(frame));
    if (listener_) listener_->send(link, std::move(frame));
  }

  // Dialer::Handler
  void on_up(LinkId link, const LinkInfo& far_end) override { exchange_.on_up(link, far_end, clock_now()); }
  void on_frame(LinkId link, const wire::Frame& frame) override {
    if (listener_ && frame.as<wire::SessionHeader>() != nullptr && !frame.payload.empty())
      listener_->tap_point().record(frame);
    exchange_.on_frame(link, frame, clock_now());
  }
  void on_down(LinkId link, const Error& why, bool on_purpose) override {
    exchange_.on_down(link, why, on_purpose, clock_now());
  }
  void on_tick_due() override { next_dialer_tick_ = {}; }

  // Listener::Handler
  void on_hello(LinkId link, const LinkInfo& env) override {
    listener_->admit(link);
    on_up(link, env);
  }

  void on_frame(LinkId link, const wire::Frame& frame, zmq::message_t& /*whole*/) override { on_frame(link, frame); }

  void on_closed(LinkId link, const LinkInfo& env, bool on_purpose) override {
    on_down(link, {ErrorCode::unreachable, concat("the connection from env ", quote(env.name), " closed")}, on_purpose);
  }

  const EnvOptions& options_;
  detail::Baton& baton_;
  LinkInfo self_;
  std::shared_ptr<net::Loop> loop_;  // Shared only so that a late wake-up finds it whole or gone.
  std::unique_ptr<net::Listener> listener_;
  std::unordered_map<LinkId, std::unique_ptr<Dialer>> dialers_;
  std::vector<std::unique_ptr<Dialer>> retired_;
  TimePoint next_dialer_tick_;
  TimePoint planned_;  // When the loop's own thread will go round next, at the latest.
  Standby standby_;
  Exchange exchange_;
  std::jthread thread_;
};

PollLoop::PollLoop(const std::shared_ptr<detail::Runtime>& runtime)
    : sockets_(std::make_unique<Sockets>(runtime)), transport_(sockets_->exchange().transport()) {
  if (const net::Listener* listener = sockets_->listener()) {
    address_ = listener->address().numeric.to_string();
    runtime->set_advertised_address(address_to_advertise(runtime->options().advertise, listener->address()));
  }
}

PollLoop::~PollLoop() = default;

void PollLoop::start(std::shared_ptr<detail::Pending> registered) {
  sockets_->exchange().when_registered(std::move(registered), clock_now());
  sockets_->start();
}

}  // namespace askbus::remote
