#pragma once

#include "actor/cell.hpp"

namespace askbus::detail {

/// The mount that has an env's endpoints, under the guardians `/user` and `/system`. Mail from a ref goes straight to
/// an inbox, and not through here.
class EndpointTree final : public Mount {
 public:
  EndpointTree(std::shared_ptr<Cell> user, std::shared_ptr<Cell> system)
      : guardians_{std::move(user), std::move(system)} {}

  std::optional<Error> deliver(MailSource& source) override;
  [[nodiscard]] Recipients match(std::string_view pattern) const override;
  [[nodiscard]] std::shared_ptr<Recipient> find(const wire::Route& route) const override;
  std::optional<Error> signal(Recipient& found, Signal signal, const std::shared_ptr<ReplyChannel>& watcher) override;

 private:
  const std::array<std::shared_ptr<Cell>, 2> guardians_;
};

}  // namespace askbus::detail
