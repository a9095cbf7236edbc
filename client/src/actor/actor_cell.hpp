#pragma once

#include "actor/fault_handler.hpp"
#include "actor/stop_protocol.hpp"

namespace askbus::detail {

std::unique_ptr<Mail> make_local_mail(const Payload& message, const SendContext& context, const QueueLimit& limit);

/// The only kind of Cell: it joins one to the lifecycle, supervision and handlers of its endpoint.
class ActorCell final : public Cell {
 public:
  ActorCell(std::shared_ptr<Runtime> runtime, CellHost& host, std::shared_ptr<Cell> parent, std::string path,
            std::uint64_t uid, Settings settings, std::unique_ptr<Factory> factory,
            std::shared_ptr<const Supervision> supervision);

  static ActorCell& of(Cell& cell) { return static_cast<ActorCell&>(cell); }

  // Any thread may call these.

  double deliver(const Payload& message, const SendContext& context) override;

  /// The same, but what it takes is ahead of any pill. If the endpoint is ending or has ended, it gives
  /// nothing and makes no dead letter, and a payload that is an object may have been moved from.
  std::optional<double> deliver_unless_ending(const Payload& message, const SendContext& context);
  void signal(Signal signal, const std::shared_ptr<Pending>& watcher) override { obey(*this, signal, watcher); }

  // Only its turn calls the rest.

  bool run() override;
  void receive(const system_message::Any& message) override;
  [[nodiscard]] Waits waits() override;
  [[nodiscard]] std::uint32_t generation() const override { return life.generation(); }
  void overdrew(const std::shared_ptr<Recipient>& target, double overdraft) override;
  [[nodiscard]] bool would_give_way() const override;
  void set_blocked(const Pending* pending) override;

  FaultHandler& faults();
  [[nodiscard]] std::shared_ptr<const Supervision> children_supervision() const {
    return faults_ ? faults_->for_children : nullptr;
  }

  Lifecycle life;

 private:
  void take_watchers();
  void take(const system_message::Poison& pill);

  std::unique_ptr<FaultHandler> faults_;  // Most endpoints do without.
};

}  // namespace askbus::detail
