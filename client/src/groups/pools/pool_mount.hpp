#pragma once

#include <map>
#include <mutex>

#include "ask/absent_recipient.hpp"
#include "ask/mail.hpp"
#include "groups/pools/pool_member.hpp"
#include "groups/pools/protocol.hpp"

namespace askbus::detail {

/// This env's members of work pools. Any thread may call it.
class PoolMount final : public Mount {
 public:
  void add(const std::shared_ptr<Cell>& cell, std::string_view service, std::size_t places) {
    const Key key(cell->uid(), service);
    const std::scoped_lock lock(mutex_);
    std::erase_if(former_, [](const auto& each) { return each.second.expired(); });
    const auto earlier = former_.extract(key);
    const std::shared_ptr<PoolMember> member = earlier ? earlier.mapped().lock() : nullptr;
    if (member) member->reopen(places);
    members_[key] = member ? member : std::make_shared<PoolMember>(cell, service, places);
  }

  void remove(std::uint64_t uid, std::string_view service) {
    std::unique_lock lock(mutex_);
    const auto entry = members_.extract(Key(uid, service));
    if (entry) former_[entry.key()] = entry.mapped();
    lock.unlock();
    if (entry) entry.mapped()->close();
  }

  std::optional<Error> deliver(MailSource& source) override {
    const std::shared_ptr<PoolMember> member = source.is_ask ? member_at(source.route) : nullptr;
    if (!member) return has_stopped();

    // Each ask has a place of its own, so it leaves its run.
    const std::unique_ptr<Mail> run = source.make_mail();
    for_each_in(*run, [&] {
      std::unique_ptr<Mail> ask = box_message(run->front());
      ask->context = run->context;
      ask->local = false;
      member->take(std::move(ask), source.from->incarnation);
    });
    return std::nullopt;
  }

  [[nodiscard]] std::shared_ptr<Recipient> find(const wire::Route& route) const override { return member_at(route); }

  std::optional<Error> signal(Recipient& /*found*/, Signal /*signal*/,
                              const std::shared_ptr<ReplyChannel>& /*watcher*/) override {
    return Error(ErrorCode::invalid_argument, "it is not an endpoint");
  }

 private:
  using Key = std::pair<std::uint64_t, std::string>;

  [[nodiscard]] std::shared_ptr<PoolMember> member_at(const wire::Route& route) const {
    const std::scoped_lock lock(mutex_);
    const auto found = members_.find({route.target_uid, std::string(route.target.substr(pools_path.size()))});
    return found != members_.end() ? found->second : nullptr;
  }

  mutable std::mutex mutex_;
  std::map<Key, std::shared_ptr<PoolMember>> members_;
  std::map<Key, std::weak_ptr<PoolMember>> former_;  // Their asks keep them.
};

}  // namespace askbus::detail
