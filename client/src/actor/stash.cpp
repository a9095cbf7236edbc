#include "actor/stash.hpp"

#include "ask/interception.hpp"

namespace askbus::detail {

void Stash::add(std::unique_ptr<Mail> mail) {
  const QueueLimit& limit = cell_.runtime().options().inbox_limit;
  if (closed_) return drop(*mail, *closed_);
  if (count_ >= limit.messages || bytes_ >= limit.bytes) {
    return drop(*mail, {ErrorCode::overloaded, concat("the endpoint's stash is at the limit of ", limit.messages,
                                                      " messages or ", format_size(limit.bytes), " (inbox_limit)")});
  }
  if (count_++ == 0) cell_.activity.has_stashed = true;
  bytes_ += mail->bytes;
  stashed_.push(std::move(mail));
}

void Stash::unstash_all() {
  next_.append(stashed_);
  count_ = bytes_ = 0;
  cell_.activity.has_stashed = false;
}

void Stash::close(const Error& why) {
  closed_ = std::make_unique<Error>(why);
  unstash_all();
  release();
}

void Stash::move_to_inbox() {
  if (!closed_) return cell_.inbox.put_first(next_);
  while (!next_.empty()) drop(*next_.pop(), *closed_);
}

void Stash::drop(Mail& mail, const Error& why) const {
  Interception::note_failure(mail.context.origin.get(), why);
  cell_.runtime().dead_letters().drop_all(cell_, mail, why);
}

}  // namespace askbus::detail
