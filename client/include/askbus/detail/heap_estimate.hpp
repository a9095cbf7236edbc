#pragma once

#include <askbus/detail/aggregate.hpp>
#include <askbus/detail/shapes.hpp>
#include <askbus/limits.hpp>

#include <cstdint>

namespace askbus::detail {

/// What has no destructor to run owns no memory outside itself.
template <class T>
concept MayOwnMemory = !std::is_trivially_destructible_v<T>;

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and `depth_` bounds that.

/// Adds up the memory that one message holds outside itself, so that local mail counts in bytes without being encoded.
class HeapEstimate {
 public:
  /// All of a `portable` message is read whenever it leaves its env, so it is safe to read here too.
  explicit HeapEstimate(bool portable) : portable_(portable) {}

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  template <class T, class... Members>
  void add_members(const T& whole, const Members&... members) {
    (add_member(whole, members), ...);
  }

  void add(const std::string& text) { bytes_ += text.capacity(); }

  template <class T>
  void add(const T& value) {
    if constexpr (!MayOwnMemory<T>) {
      return;
    } else if constexpr (HasCodec<T>) {
      bytes_ += Codec<T>::heap_size(value);
    } else if constexpr (Record<T>) {
      add_parts(fields_of(value));
    } else if constexpr (Tuple<T>) {
      add_parts(value);
    } else if constexpr (is_a<T, std::optional>) {
      if (value) add(*value);
    } else if constexpr (is_a<T, std::variant>) {
      if (!value.valueless_by_exception()) std::visit([this](const auto& chosen) { this->add(chosen); }, value);
    } else if constexpr (Nullable<T>) {
      if constexpr (requires { sizeof(*value); }) add_pointer(value);
    } else if constexpr (Container<T> && std::ranges::range<const T>) {
      add_container(value);
    } else if constexpr (FixedArray<const T>) {
      for (const auto& element : value) add(element);
    } else if constexpr (member_count<T>() > 0) {
      visit_members(value, *this);
    } else if constexpr (requires { std::size_t{value.size() * sizeof(typename T::value_type)}; }) {
      bytes_ += value.size() * sizeof(typename T::value_type);
    }
  }

 private:
  /// What the allocator and a node's links take.
  static constexpr std::size_t node_overhead = 32;

  /// What is shared can be huge and yet cost nothing to send, so only so many elements of it are looked at.
  static constexpr std::size_t shared_sample = 8;

  // What a reference member refers to lies outside the struct, and is somebody else's.
  template <class T, class Member>
  void add_member(const T& whole, const Member& member) {
    if constexpr (MayOwnMemory<Member>) {
      const auto start = reinterpret_cast<std::uintptr_t>(std::addressof(whole));
      if (reinterpret_cast<std::uintptr_t>(std::addressof(member)) - start < sizeof(T)) add(member);
    }
  }

  template <class Parts>
  void add_parts(const Parts& parts) {
    std::apply([this](const auto&... each) { (this->add(each), ...); }, parts);
  }

  template <class T>
  void add_container(const T& container) {
    using Element = typename T::value_type;
    const auto count = static_cast<std::size_t>(std::ranges::distance(container));
    if constexpr (requires { container.capacity(); }) {
      bytes_ += container.capacity() * sizeof(Element);
    } else {
      bytes_ += count * (sizeof(Element) + (std::ranges::random_access_range<T> ? 0 : node_overhead));
    }
    if constexpr (MayOwnMemory<Element>) {
      if (count == 0 || depth_ == max_nesting) return;
      const std::size_t before = bytes_;
      std::size_t seen = 0;
      ++depth_;
      for (const auto& element : container) {
        add(element);
        if (++seen == shared_sample && in_shared_) break;
      }
      --depth_;
      if (seen < count) bytes_ += (bytes_ - before) / seen * (count - seen);
    }
  }

  template <class T, class Deleter>
  void add_pointer(const std::unique_ptr<T, Deleter>& pointer) {
    if (pointer && std::same_as<Deleter, std::default_delete<T>>) add_pointee(*pointer);
  }

  // Each owner counts for its share. Every cycle has an object with two owners, so it ends at the second of those.
  template <class T>
  void add_pointer(const std::shared_ptr<T>& pointer) {
    // By way of a copy, since dropping that synchronises with the owners that have gone, and use_count() does not.
    const long owners = std::shared_ptr<T>(pointer).use_count() - 1;
    if (!pointer || owners < 1) return;
    if (owners == 1) return add_pointee(*pointer);
    const bool others_may_write = !portable_ && !std::is_const_v<T>;
    if (in_shared_ || others_may_write) return;
    const std::size_t before = bytes_;
    in_shared_ = true;
    add_pointee(*pointer);
    in_shared_ = false;
    bytes_ = before + (bytes_ - before) / static_cast<std::size_t>(owners);
  }

  template <class T>
  void add_pointee(const T& pointee) {
    if (depth_ == max_nesting) return;
    bytes_ += sizeof(T) + node_overhead;
    ++depth_;
    add(pointee);
    --depth_;
  }

  std::size_t bytes_ = 0;
  std::size_t depth_ = 0;
  bool portable_;
  bool in_shared_ = false;
};

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail
