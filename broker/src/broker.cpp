#include <askbus/broker.hpp>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "block_store.hpp"
#include "cpu_budget.hpp"
#include "directory.hpp"
#include "names.hpp"
#include "net/listener.hpp"
#include "net/message.hpp"
#include "settings.hpp"
#include "thread.hpp"

namespace askbus {
namespace {

void check_values(const BrokerOptions& options) {
  check_cluster_name(options.cluster);
  check_max_message_size(options.max_message_size);
  check_not_negative("reconnect_grace", options.reconnect_grace);
}

}  // namespace

/// Forwards frames between the links of a Listener, as the Directory says.
class Broker::Server final : net::Listener::Handler {
 public:
  explicit Server(const BrokerOptions& options)
      : loop_(Log(options.log ? options.log : log_to_stderr("askbus-broker", LogLevel::warning)),
              {.secret = options.key, .permits = options.permits}, options.spin && CpuBudget::read().allows_spinning()),
        listener_(loop_, options.listen, options.insecure,
                  {.role = wire::Role::broker,
                   .name = options.cluster,
                   .incarnation = new_incarnation(),
                   .max_message_size = options.max_message_size,
                   .features = wire::broker_features | wire::shortcuts_if(options.shortcuts)},
                  *this),
        directory_(listener_, options.reconnect_grace, now_, options.cluster),
        thread_(start_thread([this](const std::stop_token& stop) { run(stop); })) {}

  [[nodiscard]] std::string address() const { return listener_.address().numeric.to_string(); }

  [[nodiscard]] LinkStats stats() const { return loop_.meter.read(); }
  [[nodiscard]] TimePoint last_round() const { return last_round_.get(); }

  void set_rules(Rules rules) {
    if (!loop_.keyring)
      throw Error(ErrorCode::invalid_argument, "a broker that was started without a key has no permits");
    std::unique_lock lock(mutex_);
    rules_taken_.wait(lock, [this] { return !has_new_rules_; });
    new_rules_ = std::move(rules);
    has_new_rules_ = true;
    loop_.poller.wake();
    rules_taken_.wait(lock, [this] { return !has_new_rules_; });
  }

 private:
  void take_rules() {
    const std::scoped_lock lock(mutex_);
    loop_.keyring->rules.replace_with(std::move(new_rules_));
    directory_.review_rights();  // First, while it still has the members that must be expelled.
    listener_.review_rights();
    has_new_rules_ = false;
    rules_taken_.notify_all();
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { loop_.poller.wake(); });
    while (!stop.stop_requested()) {
      now_ = std::chrono::steady_clock::now();
      last_round_.set(now_);
      directory_.tick(now_);
      if (has_new_rules_) take_rules();
      listener_.tick(now_);
      loop_.poller.read();
      loop_.heap_pin.expire(now_);
      listener_.tick(now_);
      if (directory_.set_tapped(listener_.has_taps())) listener_.admit_taps();
      const TimePoint next = directory_.tick(now_);
      const TimePoint wake_at = std::min(next, listener_.tick(now_));  // The directory may have given it more to send.
      if (!loop_.poller.has_more()) let_heartbeats_gather();
      loop_.poller.wait(wake_at);
    }
    listener_.say_bye();
  }

  // Waking for each heartbeat of thousands of links costs more than answering them. The first mail waits for this too.
  void let_heartbeats_gather() const {
    constexpr std::size_t many = 2000;
    if (loop_.meter.up.get() >= many && now_ - last_work_ >= std::chrono::milliseconds(100))
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  void on_hello(LinkId link, const LinkInfo& env) override {
    last_work_ = now_;
    directory_.on_hello(link, env);
  }

  void on_silent(LinkId link, Duration silence) override { directory_.on_silent(link, silence); }
  void on_closed(LinkId link, const LinkInfo& env, bool on_purpose) override {
    directory_.on_closed(link, on_purpose, now_, now_ - env.heard);
  }

  void on_forgotten(LinkId link) override { blocks_.forget(link); }

  void take_copy(LinkId link, const wire::Copy& copy, std::string_view payload) try {
    auto [frame, falls_short] = blocks_.expand(link, copy, payload);
    if (falls_short) listener_.send(link, wire::encode_frame(wire::Copy{}).view());
    if (frame) {
      listener_.take_as_from(link, net::to_message(std::move(*frame)));
    } else if (copy.length > 0) {
      ++loop_.meter.frames_dropped;
    }
  } catch (const Error& why) {
    listener_.expel(link, {ErrorCode::bad_message, concat("malformed frame: ", why.what())});
  }

  void on_frame(LinkId link, const wire::Frame& frame, zmq::message_t& whole) override {
    if (const auto* copy = frame.as<wire::Copy>()) return take_copy(link, *copy, frame.payload);
    if (!frame.payload.empty() || frame.as<wire::Locate>() != nullptr) last_work_ = now_;
    const std::optional<LinkId> target = directory_.on_frame(link, frame, now_);
    if (!target && frame.as<wire::SessionHeader>() != nullptr) ++loop_.meter.frames_unroutable;
    if (!target) return;
    if (!frame.payload.empty()) listener_.tap_point().record(whole.to_string_view());
    const wire::SessionHeader& header = *frame.as<wire::SessionHeader>();
    Lane lane = Lane::of(header.from, header);
    // A link that cannot take what is vital is closed, which no other env may bring about.
    if (lane.worth == Worth::vital && (whole.size() > 2 * kib || listener_.congested(*target)))
      lane.worth = Worth::repeatable;
    listener_.send(*target, std::move(whole), lane);
  }

  TimePoint now_ = std::chrono::steady_clock::now();
  RelaxedAtomic<TimePoint> last_round_{now_};
  TimePoint last_work_;
  net::EventLoop loop_;
  net::Listener listener_;
  broker::Directory directory_;
  broker::BlockStore blocks_;
  std::mutex mutex_;  // For handing rules to the thread.
  std::condition_variable rules_taken_;
  Rules new_rules_;
  std::atomic<bool> has_new_rules_ = false;

  std::jthread thread_;
};

Broker::Broker(const BrokerOptions& options) {
  check_values(options);
  server_ = std::make_unique<Server>(options);
  address_ = server_->address();
}

Broker::~Broker() = default;

void Broker::check(const BrokerOptions& options) {
  check_values(options);
  const auto keyring = Keyring::load({.secret = options.key, .permits = options.permits});
  net::Listener::check(options.listen, options.insecure, keyring.get());
}

LinkStats Broker::stats() const { return server_->stats(); }

bool Broker::responsive() const {
  return std::chrono::steady_clock::now() - server_->last_round() < std::chrono::seconds(5);
}

void Broker::set_permits(const std::vector<Permit>& permits) { server_->set_rules(Rules(permits)); }

}  // namespace askbus
