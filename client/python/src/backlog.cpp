#include "backlog.hpp"

#include <deque>
#include <map>

#include "ask/backpressure.hpp"
#include "ask/mail.hpp"
#include "ask/runtime.hpp"

namespace askbus::python::backlog {
namespace {

using detail::Pending;
using detail::Recipient;

struct Entry {
  /// Makes it a dead letter, if there is a `refusal`.
  void post(const Error* refusal) const {
    detail::Runtime& runtime = target->runtime();
    const detail::Scoped never_throttled(detail::current_turn(), {.trying = true});
    const detail::Scoped never_waits(detail::this_thread().may_block, false);
    try {
      if (ask && ask->done()) refusal = ask->cause();
      if (mail && refusal != nullptr) {
        runtime.dead_letters().refuse(*target, mail->front(), ask.get(), *refusal);
      } else if (mail && !(posted && posted->done())) {
        target->deliver(mail->front(), {.sender = sender.get(), .pending = ask, .headers = headers});
      }
      if (posted) posted->reply({});
    } catch (const Error& why) {
      if (posted) posted->fail(why);
    }
  }

  [[nodiscard]] bool needs_room() const { return mail && !(ask ? ask->done() : posted->done()); }

  std::shared_ptr<Recipient> target;
  Wait posted;
  std::unique_ptr<detail::Mail> mail = {};  ///< Null for one that only marks a place.
  std::shared_ptr<Pending> ask = {};
  std::shared_ptr<detail::LocalSender> sender = {};
  std::shared_ptr<const detail::Headers> headers = {};
};

struct Key {
  const detail::Runtime* env;
  std::string uri;
  const detail::LocalSender* sender;
  auto operator<=>(const Key&) const = default;
};

class Queues {
 public:
  [[nodiscard]] bool is_empty() const { return count_ == 0; }

  bool has(const Key& key) {
    const std::scoped_lock lock(mutex_);
    return queues_.contains(key);
  }

  void add(const Key& key, Entry entry) {
    const std::scoped_lock lock(mutex_);
    const auto [queue, is_new] = queues_.try_emplace(key);
    queue->second.entries.push_back(std::move(entry));
    count_ = queues_.size();
    if (is_new) wait_for_room(key, queue->second);
  }

  std::vector<Wait> mark(const detail::Runtime& env, Duration limit) {
    std::vector<Wait> marks;
    const std::scoped_lock lock(mutex_);
    for (auto& [key, queue] : queues_) {
      if (key.env != &env) continue;
      const std::shared_ptr<Recipient> target = queue.entries.back().target;
      queue.entries.push_back({target, marks.emplace_back(detail::make_promise(target, "room", limit))});
    }
    return marks;
  }

  void post_now(const detail::Runtime& env, std::string_view uri) {
    const std::scoped_lock lock(mutex_);
    for (auto each = queues_.begin(); each != queues_.end();) {
      const bool is_meant = each->first.env == &env && (uri.empty() || each->first.uri == uri);
      for (auto& entries = each->second.entries; is_meant && !entries.empty(); entries.pop_front())
        entries.front().post(nullptr);
      each = is_meant ? queues_.erase(each) : std::next(each);
    }
    count_ = queues_.size();
  }

 private:
  struct Queue {
    std::deque<Entry> entries;
    std::shared_ptr<Pending> room;
  };

  // NOLINTBEGIN(misc-no-recursion): each goes on in a later job
  void wait_for_room(const Key& key, Queue& queue) {
    const auto room = queue.room = detail::Target{queue.entries.front().target}.room().release();
    room->then_on_pool(detail::make_job([this, key, room] { advance(key, *room); }));
  }

  void advance(const Key& key, const Pending& room) {
    const std::scoped_lock lock(mutex_);
    const auto found = queues_.find(key);
    if (found == queues_.end() || found->second.room.get() != &room) return;
    for (std::deque<Entry>& entries = found->second.entries; !entries.empty(); entries.pop_front()) {
      const Entry& entry = entries.front();
      const bool is_full = entry.needs_room() && !detail::Target{entry.target}.has_room();
      if (is_full && room.cause() == nullptr) return wait_for_room(key, found->second);
      entry.post(is_full ? room.cause() : nullptr);
    }
    queues_.erase(found);
    count_ = queues_.size();
  }
  // NOLINTEND(misc-no-recursion)

  std::recursive_mutex mutex_;  // Once an env has ended, its pool's jobs run in the call.
  std::map<Key, Queue> queues_;
  std::atomic<std::size_t> count_ = 0;
};

/// It is never destroyed, as a pool may outlast the interpreter.
Queues*& queues() {
  static auto* instance = new Queues;
  return instance;
}

Key key_for(const Recipient& target) { return {&target.runtime(), target.uri(), detail::current_turn().sender}; }

/// Takes the place of a full recipient, for one message and its retries.
class Queuing final : public Recipient {
 public:
  Queuing(std::shared_ptr<Recipient> full, Wait posted)
      : Recipient(full->shared_runtime(), full->path(), full->uid()),
        full_(std::move(full)),
        posted_(std::move(posted)) {}

  [[nodiscard]] const EnvId& env() const override { return full_->env(); }
  [[nodiscard]] std::string uri() const override { return key_.uri; }
  [[nodiscard]] std::string trouble() const override { return full_->trouble(); }
  [[nodiscard]] bool has_queued() const { return has_queued_; }

  double deliver(const detail::Payload& message, const detail::SendContext& context) override {
    has_queued_ = true;
    queues()->add(key_, {full_, posted_, detail::box_message(message), context.pending,
                         context.sender != nullptr ? context.sender->shared_from_this() : nullptr, context.headers});
    return 0;
  }

 private:
  const std::shared_ptr<Recipient> full_;
  const Wait posted_;
  const Key key_ = key_for(*full_);
  std::atomic<bool> has_queued_ = false;
};

}  // namespace

bool is_empty() { return queues()->is_empty(); }

bool has_any_for(const Recipient& target) { return queues()->has(key_for(target)); }

Wait add(detail::Target target, const detail::Payload& message, const std::shared_ptr<Pending>& ask) {
  const Wait posted = ask ? nullptr : detail::make_promise(target.recipient, {}, forever);
  const auto queuing = std::make_shared<Queuing>(std::move(target.recipient), posted);
  target.recipient = queuing;
  target.post(message, ask, detail::Target::IfFull::overfill);
  return queuing->has_queued() ? posted : nullptr;
}

std::vector<Wait> until_posted(const detail::Runtime& env, Duration limit) { return queues()->mark(env, limit); }

void post_now(const detail::Runtime& env, std::string_view uri) { queues()->post_now(env, uri); }

void forget_all() { queues() = new Queues; }

}  // namespace askbus::python::backlog
