#include "actor/endpoint_tree.hpp"

#include "actor/stop_protocol.hpp"
#include "ask/absent_recipient.hpp"
#include "names.hpp"

namespace askbus::detail {
namespace {

/// A path from the wire has not been through Uri::parse, so it may still have a final slash.
bool has_segment(std::string_view rest) { return !rest.empty() && rest != "/"; }

void deliver_to(const std::shared_ptr<Recipient>& target, MailSource& source) {
  Cell& cell = static_cast<Cell&>(*target);
  std::unique_ptr<Mail> mail = source.make_mail();
  const Inbox::Admission admission = cell.post(mail, source.limit, source.is_retractable);
  if (!admission.taken) source.bounce(*mail, source.route.target, cell.inbox.refusal());
  if (admission.crowded) source.crowded(target);
}

}  // namespace

std::optional<Error> EndpointTree::deliver(MailSource& source) {
  if (const std::uint64_t uid = source.route.target_uid; uid != 0) {
    if (!source.resolved || source.resolved->uid() != uid) source.resolved = find(source.route);
    if (!source.resolved) return has_stopped();
    deliver_to(source.resolved, source);
    return std::nullopt;
  }
  const Recipients targets = match(source.route.target);
  if (targets.empty()) return no_match();
  if (targets.size() > 1 && source.is_ask) return several_matches(targets.size());
  for (const auto& target : targets) deliver_to(target, source);
  return std::nullopt;
}

Recipients EndpointTree::match(std::string_view pattern) const {
  std::vector<std::shared_ptr<Cell>> found;
  const std::string_view first = take_segment(pattern);
  std::ranges::copy_if(guardians_, std::back_inserter(found),
                       [&](const auto& each) { return matches(first, each->name()); });
  while (!found.empty() && has_segment(pattern)) {
    const std::string_view segment = take_segment(pattern);
    for (const auto& parent : std::exchange(found, {})) {
      if (is_pattern(segment)) {
        std::ranges::move(parent->children.matching(segment), std::back_inserter(found));
      } else if (auto child = parent->children.find(segment)) {
        found.push_back(std::move(child));
      }
    }
  }
  std::ranges::sort(found, {}, &Cell::uid);
  return {std::move_iterator(found.begin()), std::move_iterator(found.end())};
}

std::shared_ptr<Recipient> EndpointTree::find(const wire::Route& route) const {
  std::string_view path = route.target;
  const auto* const guardian = std::ranges::find(guardians_, take_segment(path), &Cell::name);
  std::shared_ptr<Cell> cell = guardian != guardians_.end() ? *guardian : nullptr;
  while (cell && has_segment(path)) cell = cell->children.find(take_segment(path));
  return cell && cell->uid() == route.target_uid ? std::move(cell) : nullptr;
}

std::optional<Error> EndpointTree::signal(Recipient& found, Signal signal,
                                          const std::shared_ptr<ReplyChannel>& watcher) {
  Cell& cell = static_cast<Cell&>(found);
  std::optional<Error> denial = signal == Signal::watch ? std::nullopt : denies_stop(cell, true);
  if (!denial) obey(cell, signal, watcher);
  return denial;
}

}  // namespace askbus::detail
