#pragma once

#include "actor/lifecycle.hpp"
#include "actor/supervisor.hpp"

namespace askbus::detail {

/// Decides what one endpoint's exceptions lead to, and tells its parent and siblings. Only its turn calls it.
class FaultHandler {
 public:
  /// Without `supervision`, a top-level endpoint resumes and a child restarts.
  FaultHandler(Cell& cell, Lifecycle& life, std::shared_ptr<const Supervision> supervision)
      : cell_(cell), life_(life), supervision_(std::move(supervision)) {}

  /// Fails the ask and, unless throwing was a way of answering, supervises.
  void receive(const system_message::Threw& message);
  void receive(const system_message::Escalate& message);
  void receive(const system_message::Apply& message);

  std::shared_ptr<const Supervision> for_children;

 private:
  void failed_to_start(const std::exception_ptr& thrown);
  void supervise(Failure failure);
  void tell_siblings(const system_message::Apply& message) const;

  Cell& cell_;
  Lifecycle& life_;
  const std::shared_ptr<const Supervision> supervision_;
  Supervisor supervisor_;
};

}  // namespace askbus::detail
