#pragma once

#include <askbus/detail/endpoint_class.hpp>
#include <askbus/options.hpp>

#include "runtime/engine.hpp"

namespace askbus::detail {

/// Knows an env's endpoints: it makes them, places them on an executor, and finds them by path. Mail goes straight
/// from a ref to an inbox, and not through here. Any thread may call it, after make_guardians().
class Dispatcher {
 public:
  /// The endpoints at `/user` and `/system`. Whoever holds them keeps the tree alive.
  struct Guardians {
    std::shared_ptr<Cell> user;
    std::shared_ptr<Cell> system;
  };

  Guardians make_guardians(const std::shared_ptr<Runtime>& runtime);

  /// Throws invalid_argument, name_taken, or why the parent takes no children. With no `executor`, the options choose.
  std::shared_ptr<Cell> spawn(Cell& parent, EndpointOptions options, std::unique_ptr<Factory> factory,
                              std::shared_ptr<Executor> executor = nullptr);

  [[nodiscard]] std::shared_ptr<Cell> find(std::string_view path) const;

  /// All that match a path with wildcards, oldest first.
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> match(std::string_view pattern) const;

 private:
  std::weak_ptr<Cell> user_;
  std::weak_ptr<Cell> system_;
  std::atomic<std::uint64_t> last_uid_ = 0;
};

/// Why a message to a selection, or to a ref, found nobody to go to.
Error no_match();
Error several_matches(std::size_t count);
Error has_stopped(std::string_view epitaph = {});

/// An endpoint with no handlers, for cells that only hold children or run jobs.
std::unique_ptr<Factory> make_plain_endpoint();

}  // namespace askbus::detail
