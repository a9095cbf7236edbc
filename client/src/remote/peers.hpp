#pragma once

#include "remote/line.hpp"
#include "runtime/transport.hpp"

namespace askbus::remote {

/// The Transport: finds the Peer or Alias for a ref or URI, and passes requests to the poll loop. It keeps none of
/// them alive. Any thread may call it.
class Peers final : public detail::Transport {
 public:
  Peers(std::shared_ptr<detail::Runtime> runtime, std::shared_ptr<Doorbell> doorbell)
      : runtime_(std::move(runtime)), doorbell_(std::move(doorbell)) {}

  std::shared_ptr<Peer> peer(std::string_view name, std::uint64_t incarnation);

  std::shared_ptr<detail::Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) override;
  std::shared_ptr<detail::Recipient> select(const Uri& uri) override;
  std::shared_ptr<detail::Channel> open_channel(const EnvId& env,
                                                std::weak_ptr<detail::Channel::Listener> listener) override;
  void enlist(const std::shared_ptr<detail::Listing>& listing) override;
  void withdraw(std::uint64_t listing) override;
  void sync() override;
  void report(detail::Gap gap) override;
  void flush(std::shared_ptr<Pending> done) override;
  void close(TimePoint deadline, std::shared_ptr<Pending> done) override;

 private:
  /// Finds an object for as long as somebody keeps it.
  template <class T>
  class Table {
   public:
    template <class Make>
    std::shared_ptr<T> find_or_make(std::string key, const Make& make) {
      if (entries_.size() >= sweep_at_) {
        std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
        sweep_at_ = 2 * entries_.size() + 16;
      }
      std::weak_ptr<T>& entry = entries_[std::move(key)];
      std::shared_ptr<T> object = entry.lock();
      if (!object) entry = object = make();
      return object;
    }

   private:
    StringMap<std::weak_ptr<T>> entries_;
    std::size_t sweep_at_ = 0;
  };

  std::shared_ptr<Line> line(std::string_view name);

  const std::shared_ptr<detail::Runtime> runtime_;
  const std::shared_ptr<Doorbell> doorbell_;
  std::mutex mutex_;
  Table<Peer> peers_;
  Table<Alias> aliases_;
  Table<Line> lines_;
};

}  // namespace askbus::remote
