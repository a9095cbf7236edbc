#pragma once

#include <memory>
#include <utility>

namespace askbus::detail {

template <class Node>
class IntrusiveQueue;

/// A base for what can be in a IntrusiveQueue.
template <class Node>
class QueueNode {
 private:
  friend class IntrusiveQueue<Node>;
  std::unique_ptr<Node> next_;
};

/// A queue that owns its nodes, allocates nothing, and can be moved onto another in constant time.
template <class Node>
class IntrusiveQueue {
 public:
  IntrusiveQueue() = default;
  IntrusiveQueue(IntrusiveQueue&& other) noexcept { append(other); }
  IntrusiveQueue& operator=(IntrusiveQueue&&) = delete;
  ~IntrusiveQueue() {
    while (!empty()) pop();  // One at a time, or the destructors would recurse.
  }

  [[nodiscard]] bool empty() const { return !first_; }
  [[nodiscard]] Node& front() const { return *first_; }

  void push(std::unique_ptr<Node> node) {
    Node* const added = node.get();
    end() = std::move(node);
    last_ = added;
  }

  std::unique_ptr<Node> pop() {
    std::unique_ptr<Node> node = std::move(first_);
    first_ = std::move(node->next_);
    return node;
  }

  [[nodiscard]] Node& back() const { return *last_; }

  /// These leave `other` empty.
  void prepend(IntrusiveQueue& other) {
    other.append(*this);
    append(other);
  }

  void append(IntrusiveQueue& other) {
    if (other.empty()) return;
    end() = std::move(other.first_);
    last_ = other.last_;
  }

 private:
  std::unique_ptr<Node>& end() { return empty() ? first_ : last_->next_; }

  std::unique_ptr<Node> first_;
  Node* last_ = nullptr;
};

}  // namespace askbus::detail
