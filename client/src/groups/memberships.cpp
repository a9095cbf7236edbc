#include "groups/memberships.hpp"

namespace askbus::detail {

/// Its owner's mutex guards it.
class Memberships::Ticket final : public Registration {
 public:
  Ticket(Memberships& owner, Request request, std::shared_ptr<Cell> endpoint)
      : Registration(std::move(request)), owner_(owner), endpoint_(std::move(endpoint)) {}

  [[nodiscard]] const GroupMember& member() const { return *request().member; }

  void tell_when_confirmed(const std::shared_ptr<Pending>& waiter) {
    confirmed_ ? waiter->reply({}) : waiters_.push_back(waiter);
  }

  void end(const Error& why) {
    owner_.registrar_.withdraw(request().id);
    stop(*endpoint_);
    fail_waiters(why);
  }

  void settled(const std::optional<Error>& refusal) override {
    const std::scoped_lock lock(owner_.mutex_);
    if (!refusal) {
      confirmed_ = true;
      for (const auto& waiter : std::exchange(waiters_, {})) waiter->reply({});
      return;
    }
    owner_.runtime_.log().warning("not a member of ", to_string(request().kind), " ", quote(request().name), ": ",
                                  refusal->what());
    fail_waiters(*refusal);
    owner_.revoke(*this);
  }

  void left_out() override { owner_.topics_.subscriptions.tell({.topic = request().name, .exact = false}); }

  void unanswered(const Error& why) override {
    if (owner_.runtime_.options().connect_in_background) {
      return owner_.runtime_.log().warning("still waiting to join ", to_string(request().kind), " ",
                                           quote(request().name), ": ", why.what());
    }
    const std::scoped_lock lock(owner_.mutex_);
    fail_waiters(why.reworded(concat(why.what(), "; it is a member all the same, and the env keeps trying"), false));
  }

  std::set<std::uint64_t> holders;

 private:
  void fail_waiters(const Error& why) {
    for (const auto& waiter : std::exchange(waiters_, {})) waiter->fail(why);
  }

  Memberships& owner_;
  const std::shared_ptr<Cell> endpoint_;
  std::vector<std::shared_ptr<Pending>> waiters_;
  bool confirmed_ = false;
};

Future<void> Memberships::join(Cell& endpoint, GroupKind kind, std::string_view name, Terms terms) {
  wire::check_group_name(kind, name, true);
  const GroupName group(kind, name);
  const std::uint64_t uid = endpoint.uid();
  const auto confirmed = make_promise(endpoint.share(), concat("joining ", to_string(kind), " ", quote(name)), forever);

  const std::scoped_lock lock(mutex_);
  if (withdrawn_) {
    confirmed->fail(runtime_.shutdown_error());
    return Future<void>(confirmed);
  }
  if (const auto earlier = holders_.find(uid); earlier != holders_.end() && earlier->second.groups.contains(group) &&
                                               earlier->second.groups.at(group) != terms) {
    throw Error(ErrorCode::invalid_argument,
                concat("it is in ", to_string(kind), " ", quote(name), " with other options. Leave that first"));
  }
  const auto known = tickets_.find(key_of(group, uid, terms));
  const std::shared_ptr<Ticket> ticket = known != tickets_.end() ? known->second : issue(endpoint, group, terms);

  const auto [holder, is_new] = holders_.try_emplace(uid);
  if (is_new) {
    const auto ended = make_promise(endpoint.share(), {}, forever);
    ended->then_at_once(make_job([this, uid] { leave_all(uid); }));
    endpoint.signal(Signal::watch, ended);
  }
  const bool is_first = holder->second.groups.emplace(group, terms).second;
  ticket->holders.insert(uid);
  if (kind == GroupKind::topic) {
    std::shared_ptr<Subscriber>& subscriber = holder->second.subscribers[terms.drops_oldest];
    if (!subscriber) subscriber = std::make_shared<Subscriber>(endpoint.share(), terms.drops_oldest);
    topics_.retained->subscribe(group.second, subscriber);
  } else {
    drain_on_stop(endpoint);
    if (is_first && terms.max_in_flight > 0) pools_.add(endpoint.share(), name, terms.max_in_flight);
    // As soon as it is known that it will stop, so that messages go to the members that will not.
    endpoint.inbox.when_ending(make_job([self = shared_from_this(), uid] { self->leave_services(uid); }));
    for (const auto& service : services_named_(name)) service->add_local(ticket->member());
  }

  if (known == tickets_.end()) {
    tickets_[key_of(group, uid, terms)] = ticket;
    if (!registrar_.enlist(ticket)) ticket->settled(std::nullopt);
  }
  ticket->tell_when_confirmed(confirmed);
  return Future<void>(confirmed);
}

void Memberships::leave(std::uint64_t uid, GroupKind kind, std::string_view name) {
  const GroupName group(kind, name);
  const std::scoped_lock lock(mutex_);
  const auto holder = holders_.find(uid);
  if (holder == holders_.end() || !holder->second.groups.contains(group)) return;
  const Terms terms = holder->second.groups.extract(group).mapped();

  const std::shared_ptr<Ticket> ticket = tickets_.at(key_of(group, uid, terms));
  ticket->holders.erase(uid);
  if (kind == GroupKind::topic) {
    topics_.retained->unsubscribe(group.second, uid);
  } else {
    for (const auto& service : services_named_(group.second)) service->drop_local(ticket->member());
    pools_.remove(uid, group.second);
  }
  if (!ticket->holders.empty()) return;
  tickets_.erase(key_of(group, uid, terms));
  ticket->end({ErrorCode::cancelled, "it left before that was confirmed"});
}

void Memberships::leave_services(std::uint64_t uid) {
  const std::scoped_lock lock(mutex_);
  const auto holder = holders_.find(uid);
  if (holder == holders_.end()) return;
  for (const auto& [group, terms] : std::map(holder->second.groups)) {
    if (group.first == GroupKind::service) leave(uid, group.first, group.second);
  }
}

void Memberships::introduce(Service& service) {
  const GroupName group(GroupKind::service, service.request().name);
  const std::scoped_lock lock(mutex_);
  for (auto each = tickets_.lower_bound({group, 0}); each != tickets_.end() && each->first.first == group; ++each) {
    service.add_local(each->second->member());
  }
}

void Memberships::withdraw_all() {
  const std::scoped_lock lock(mutex_);
  withdrawn_ = true;
  for (const auto& [key, ticket] : tickets_) ticket->end(runtime_.shutdown_error());
}

Memberships::TicketKey Memberships::key_of(const GroupName& group, std::uint64_t uid, Terms terms) {
  return {group, group.first == GroupKind::service ? uid : std::uint64_t{terms.drops_oldest}};
}

std::shared_ptr<Memberships::Ticket> Memberships::issue(const Cell& endpoint, const GroupName& group, Terms terms) {
  if (tickets_.size() >= most_registrations) {
    throw Error(ErrorCode::overloaded, concat("an env has at most ", most_registrations,
                                              " memberships of services and patterns that it subscribes to"));
  }
  const std::uint64_t id = registrar_.next_id();
  std::shared_ptr<Cell> ticket = dispatcher_.spawn_system(ticket_name(id));
  GroupMember member{.env = runtime_.id(), .id = id, .ticket_uid = ticket->uid()};
  if (group.first == GroupKind::service) {
    member.path = endpoint.path();
    member.uid = endpoint.uid();
    member.max_in_flight = terms.max_in_flight;
    member.joined_us = static_cast<std::uint64_t>(runtime_.engine().wall_clock() / std::chrono::microseconds(1));
  } else {
    member.features = wire::numbered_publications | (terms.drops_oldest ? wire::drops_oldest : 0);
  }
  return std::make_shared<Ticket>(
      *this, Registration::Request{.id = id, .kind = group.first, .name = group.second, .member = member},
      std::move(ticket));
}

void Memberships::leave_all(std::uint64_t uid) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [group, terms] : std::map(holders_.at(uid).groups)) leave(uid, group.first, group.second);
  holders_.erase(uid);
}

void Memberships::revoke(const Ticket& ticket) {
  for (const std::uint64_t uid : std::set(ticket.holders)) leave(uid, ticket.request().kind, ticket.request().name);
}

}  // namespace askbus::detail
