#pragma once

#include "ask/recipient.hpp"
#include "same_text.hpp"

namespace askbus::detail {

using Recipients = std::vector<std::shared_ptr<Recipient>>;

/// Which limit an inbox holds mail to.
enum class Limit : std::uint8_t {
  hard,
  overflow,  ///< Only that at which a peer must have ignored being told to wait.
  none,
};

/// Messages for whatever is at one path: one from this env, or a run of them from another.
class MailSource {
 public:
  virtual ~MailSource() = default;

  /// For one more inbox. Asks can go to one only.
  virtual std::unique_ptr<Mail> make_mail() = 0;

  /// Tells the sender that `mail` has not got to the endpoint at `path`.
  virtual void bounce(Mail& mail, std::string_view path, const Error& why) = 0;

  /// The sender is to give way to `target`.
  virtual void crowded(const std::shared_ptr<Recipient>& target) = 0;

  wire::Route route;
  const EnvId* from = nullptr;  ///< Null for this env.
  bool is_retained = false;
  bool is_ask = false;
  bool is_retractable = false;  ///< The sender has a copy, so it is refused by an endpoint that will not get to it.
  Limit limit = Limit::hard;
  std::shared_ptr<Recipient> resolved;  ///< The mount's own, to save it a search for the next run.
};

/// What is under one path prefix of an env. Any thread may call it; the part that is marked is the poll loop's.
class Mount {
 public:
  virtual ~Mount() = default;

  /// Never waits. Returns why nothing is there to take it, if so.
  virtual std::optional<Error> deliver(MailSource& source) = 0;

  /// Those that fit a path, which may have wildcards, oldest first.
  [[nodiscard]] virtual Recipients match(std::string_view /*pattern*/) const { return {}; }

  /// The one that a ref names, or null.
  [[nodiscard]] virtual std::shared_ptr<Recipient> find(const wire::Route& /*route*/) const { return nullptr; }

  // For the poll loop.

  /// Passes a peer's signal to what find() gave. Returns why it is denied, if it is.
  virtual std::optional<Error> signal(Recipient& /*found*/, Signal /*signal*/,
                                      const std::shared_ptr<ReplyChannel>& /*watcher*/) {
    return std::nullopt;
  }

  /// Sees each send with no uid first. Returns false if it is no mail, or has come before.
  virtual bool admit(const EnvId& /*from*/, const wire::Envelope& /*envelope*/) { return true; }

  /// Follows whatever admit() has held back, before any other mail does.
  virtual void flush() {}

  /// So many sends were over max_message_size, and have gone back.
  virtual void note_too_large(const wire::Route& /*route*/, std::uint64_t /*count*/) {}
};

/// An env's mounts, by path prefix. They are all added before any other thread calls it.
class Mounts {
 public:
  /// Takes the paths that begin with `prefix` from earlier ones. The first has the empty prefix.
  void add(std::string_view prefix, std::shared_ptr<Mount> mount) {
    mounts_.emplace(mounts_.begin(), prefix, std::move(mount));
  }

  [[nodiscard]] Mount& at(std::string_view path) const {
    return *std::ranges::find_if(mounts_, [path](const auto& each) {
              return each.first.empty() || same_text(path.substr(0, each.first.size()), each.first);
            })->second;
  }

 private:
  std::vector<std::pair<std::string, std::shared_ptr<Mount>>> mounts_;
};

}  // namespace askbus::detail
