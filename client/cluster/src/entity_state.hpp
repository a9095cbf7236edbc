#pragma once

#include <askbus/entity.hpp>

#include "text.hpp"

namespace askbus::cluster {

/// An entity's state, beside what it was at the last checkpoint. Only the entity's turn calls it.
class EntityState {
 public:
  /// Throws bad_message if what is stored does not fit.
  EntityState(const Recipe& recipe, const std::optional<std::string>& stored, detail::Runtime& runtime)
      : recipe_(recipe), runtime_(runtime), object_(recipe.make_state()) {
    if (stored) recipe_.decode_state(object_.get(), *stored, runtime_);
    checkpoint();  // An earlier version may have written it otherwise, and merely reading it must not write.
  }

  [[nodiscard]] void* object() const { return object_.get(); }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

  /// Returns whether it has changed. If it cannot be encoded or is too large, it throws, and the last one stands.
  bool checkpoint() {
    std::array<char, 512> storage;  // NOLINT(*-member-init): the buffer fills it
    detail::Buffer now(storage, max_state_size);
    try {
      detail::encode({.type = recipe_.state_type, .object = object_.get()}, now, nullptr);
    } catch (const Error& why) {
      if (why.code() != ErrorCode::too_large) throw;
      throw Error(ErrorCode::too_large, concat("it would be over the limit of ", format_size(max_state_size)));
    }
    if (now.view() == bytes_) return false;
    bytes_ = now.view();
    return true;
  }

  /// To the last checkpoint.
  void roll_back() { recipe_.decode_state(object_.get(), bytes_, runtime_); }

 private:
  const Recipe& recipe_;
  detail::Runtime& runtime_;
  const std::shared_ptr<void> object_;
  std::string bytes_;
};

}  // namespace askbus::cluster
