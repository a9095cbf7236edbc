#pragma once

#include <askbus/error.hpp>
#include <askbus/keys.hpp>

#include <map>
#include <memory>

namespace askbus {

/// The permit of one link's key, as it stands now. Without keys there is none, and all is allowed.
class Rights {
 public:
  Rights() = default;
  explicit Rights(std::shared_ptr<const Permit> permit) : permit_(std::move(permit)) {}

  /// The key's name. Empty without keys, and once the key has been removed.
  [[nodiscard]] std::string_view name() const { return permit_ ? permit_->name : std::string_view(); }
  [[nodiscard]] bool removed() const { return permit_ && permit_->name.empty(); }

  [[nodiscard]] bool may_be(std::string_view env) const { return allows(&Permit::envs, env); }
  [[nodiscard]] bool may_talk_to(std::string_view env) const { return allows(&Permit::talk_to, env); }
  [[nodiscard]] bool may_join(std::string_view service) const { return allows(&Permit::services, service); }
  [[nodiscard]] bool may_subscribe_to(std::string_view pattern) const { return allows(&Permit::topics, pattern); }
  [[nodiscard]] bool may_list() const { return !permit_ || permit_->all || permit_->list; }
  [[nodiscard]] bool may_tap() const { return !permit_ || permit_->tap; }

  /// `denied`, saying that this key may not do `what`, and which part of a permit would let it.
  [[nodiscard]] Error denial(std::string_view what, std::string_view setting) const;

  /// Whether both are those of one key.
  bool operator==(const Rights&) const = default;

 private:
  [[nodiscard]] bool allows(std::vector<std::string> Permit::* patterns, std::string_view name) const;

  std::shared_ptr<const Permit> permit_;
};

/// The permits, by public key. They belong to one thread, with the Rights that refer to them.
class Rules {
 public:
  using Table = std::map<std::string, std::shared_ptr<Permit>, std::less<>>;

  /// Reads the keys' files. Throws invalid_argument.
  explicit Rules(const std::vector<Permit>& permits = {});

  [[nodiscard]] const Table& by_key() const { return permits_; }

  /// Rights that refer to the old ones change with it.
  void replace_with(Rules fresh);

 private:
  Table permits_;
};

/// The contents of the files that Keys names.
struct Keyring {
  /// Null if there is no secret key. Throws invalid_argument.
  static std::unique_ptr<Keyring> load(const Keys& keys);

  std::string secret_key;
  std::string public_key;
  std::vector<std::string> broker_keys;
  Rules rules;
};

}  // namespace askbus
