#pragma once

#include <askbus/detail/mail.hpp>

#include "actor/cell.hpp"

namespace askbus::detail {

/// The messages that an endpoint has put aside, and those that are to go ahead of its inbox. Only its turn calls it.
class Stash {
 public:
  explicit Stash(Cell& cell) : cell_(cell) {}

  /// What is over the limit becomes a dead letter.
  void add(std::unique_ptr<Mail> mail);
  void unstash_all();

  void put_next(std::unique_ptr<Mail> mail) { next_.push(std::move(mail)); }

  /// Between messages: moves what is to be next into the inbox.
  void release() {
    if (!next_.empty()) move_to_inbox();
  }

  /// From now on all are dead letters.
  void close(const Error& why);

 private:
  void move_to_inbox();
  void drop(Mail& mail, const Error& why) const;

  Cell& cell_;
  IntrusiveQueue<Mail> stashed_;
  IntrusiveQueue<Mail> next_;
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::unique_ptr<Error> closed_;
};

}  // namespace askbus::detail
