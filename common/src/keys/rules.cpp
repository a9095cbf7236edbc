#include "keys/rules.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "keys/key_file.hpp"
#include "names.hpp"
#include "settings.hpp"

namespace askbus {
namespace {

/// Whether all that fits `pattern`, which may be a plain name, fits `rule`.
bool covers(std::string_view rule, std::string_view pattern) {
  if (pattern.size() > max_name_length) return false;
  const bool one_for_many = rule.find('?') != std::string_view::npos && pattern.find('*') != std::string_view::npos;
  return rule == pattern || (!one_for_many && is_pattern(rule) && matches(rule, pattern));
}

Permit checked(Permit permit) {
  if (permit.name.empty()) permit.name = std::filesystem::path(permit.key).stem();
  check_name("key", permit.name, "");
  for (const auto* patterns : {&permit.envs, &permit.talk_to, &permit.services, &permit.topics}) {
    std::ranges::for_each(*patterns, check_name_pattern);
  }
  return permit;
}

}  // namespace

Error Rights::denial(std::string_view what, std::string_view setting) const {
  return {ErrorCode::denied, concat("key ", quote(name()), " may not ", what, " (`", setting, "` in its permit)")};
}

bool Rights::allows(std::vector<std::string> Permit::* patterns, std::string_view name) const {
  return !permit_ || permit_->all ||
         std::ranges::any_of((*permit_).*patterns, [name](const std::string& rule) { return covers(rule, name); });
}

Rules::Rules(const std::vector<Permit>& permits) {
  for (const Permit& permit : permits) {
    std::string key = read_public_key(permit.key);
    const auto [entry, added] = permits_.try_emplace(std::move(key), std::make_shared<Permit>(checked(permit)));
    if (added) continue;
    throw Error(ErrorCode::invalid_argument,
                concat("one key has two permits: in ", quote(entry->second->key), " and in ", quote(permit.key)));
  }
}

void Rules::replace_with(Rules fresh) {
  for (const auto& [key, permit] : permits_) {
    const auto kept = fresh.permits_.find(key);
    *permit = kept != fresh.permits_.end() ? *std::exchange(kept->second, permit) : Permit();
  }
  permits_ = std::move(fresh.permits_);
}

std::unique_ptr<Keyring> Keyring::load(const Keys& keys) {
  if (keys.secret.empty()) {
    if (keys.brokers.empty() && keys.permits.empty()) return nullptr;
    throw Error(ErrorCode::invalid_argument, "the public keys of others need a secret key of one's own: pass --key");
  }
  auto keyring = std::make_unique<Keyring>();
  keyring->secret_key = read_secret_key(keys.secret);
  keyring->public_key = public_key_of(keyring->secret_key);
  for (const std::string& path : keys.brokers) keyring->broker_keys.push_back(read_public_key(path));
  keyring->rules = Rules(keys.permits);
  return keyring;
}

}  // namespace askbus
