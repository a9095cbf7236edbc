#include "remote/routing/env_resolver.hpp"

namespace askbus::detail {
namespace {

constexpr Duration between_questions = std::chrono::milliseconds(50);

bool fail(UnresolvedEnv& unresolved, const Error& why) {
  unresolved.queue->not_found(unresolved, why);
  return true;
}

}  // namespace

void EnvResolver::seek(std::shared_ptr<UnresolvedEnv> unresolved, TimePoint now) {
  if (searches_.empty()) next_question_ = now + between_questions;
  Search& search = searches_.emplace_back(Search{.unresolved = std::move(unresolved), .began = now});
  ask_brokers(search);
  if (advance(search, now)) searches_.pop_back();
}

void EnvResolver::take_presence(LinkId broker, const wire::Presence& presence, TimePoint now) {
  using Status = wire::Presence::Status;
  const auto search = std::ranges::find_if(searches_, [&](const Search& each) {
    return each.unresolved->env.address.empty() && each.unresolved->env.name == presence.name;
  });
  if (search == searches_.end() || presence.status == Status::closed || presence.status > Status::denied) return;
  if (presence.status == Status::here) {
    found_(search->unresolved, presence.name, presence.incarnation);
    return void(searches_.erase(search));
  }
  search->answered.insert(broker);
  if (presence.status == Status::absent || presence.status == Status::denied) search->denied.insert(broker);
  search->forbidden = search->forbidden || presence.status == Status::denied;
  if (advance(*search, now)) searches_.erase(search);
}

TimePoint EnvResolver::review(TimePoint now) {
  searches_.remove_if([&](Search& search) { return advance(search, now); });
  if (searches_.empty()) return never;
  if (now >= next_question_) {
    next_question_ = now + between_questions;
    for (const Search& search : searches_) ask_brokers(search);
  }
  return next_question_;
}

void EnvResolver::hold_until_found(const Gate::Holder& gate) {
  for (Search& search : searches_) search.gates.push_back(gate);
}

void EnvResolver::give_up(const Error& why) {
  for (const Search& search : std::exchange(searches_, {})) fail(*search.unresolved, why);
}

bool EnvResolver::advance(Search& search, TimePoint now) {
  return search.unresolved->env.address.empty() ? advance_by_name(search, now) : advance_by_address(search, now);
}

bool EnvResolver::advance_by_address(Search& search, TimePoint now) {
  const EnvId& wanted = search.unresolved->env;
  const Link& link = links_.dial(wanted.address, now);
  if (link.up) {
    if (!wanted.name.empty() && wanted.name != link.far_end.name) {
      return fail(*search.unresolved,
                  {ErrorCode::not_found, concat("the env at ", wanted.address, " is named ", quote(link.far_end.name),
                                                ", not ", quote(wanted.name))});
    }
    found_(search.unresolved, link.far_end.name, link.far_end.incarnation);
    return true;
  }
  if (!link.failure && now - search.began < options_.heartbeat) return false;
  // Waiting does not mend a refusal.
  if (link.failure && link.failure->code() != ErrorCode::unreachable && link.failed_at >= search.began)
    return fail(*search.unresolved, *link.failure);
  if (const auto known = recall_(wanted)) return fall_back_on(*known, search);
  return !keep_trying(search, link.failure ? link.failure->what() : concat(wanted.address, " has not answered"), now);
}

bool EnvResolver::advance_by_name(Search& search, TimePoint now) {
  const std::string& name = search.unresolved->env.name;
  const std::vector<LinkId> brokers = links_.brokers_up();
  const auto all_in = [&](const std::set<LinkId>& set) {
    return std::ranges::all_of(brokers, [&](LinkId broker) { return set.contains(broker); });
  };
  const Duration waited = now - search.began;
  if (!all_in(search.answered) && waited < options_.heartbeat) return false;

  if (const auto neighbour = links_.only_neighbour_named(name)) {
    found_(search.unresolved, name, *neighbour);
    return true;
  }
  if (const auto known = recall_(search.unresolved->env)) return fall_back_on(*known, search);
  if (links_.brokers().empty()) {
    return fail(*search.unresolved,
                {ErrorCode::unreachable, concat("this env has no brokers, through which to find env ", quote(name),
                                                ". Set `brokers`, or write askbus.tcp://ENV@HOST:PORT/...")});
  }
  // A broker that does not answer at all is taken to be frozen.
  const bool the_rest_are_frozen = search.denied == search.answered && waited >= 2 * options_.heartbeat;
  const std::string absence = concat("no env named ", quote(name), " is on the broker");
  if (!brokers.empty() && !search.denied.empty() && (all_in(search.denied) || the_rest_are_frozen)) {
    return fail(*search.unresolved, search.forbidden ? may_not_talk_to(name) : Error(ErrorCode::not_found, absence));
  }
  if (const std::optional<Error> denial = links_.denial_by_brokers()) return fail(*search.unresolved, *denial);
  if (brokers.empty()) return !keep_trying(search, links_.broker_trouble(), now);
  return !keep_trying(search, search.answered.empty() ? "the broker has not answered" : absence, now);
}

// A session soon either finds its peer or ends. Until then the name's envelopes keep their place: if they
// stepped aside or failed, a cut that the session outlives would reorder or lose them.
bool EnvResolver::fall_back_on(const KnownEnv& known, const Search& search) {
  if (known.in_contact) found_(search.unresolved, search.unresolved->env.name, known.incarnation);
  return known.in_contact;
}

bool EnvResolver::keep_trying(const Search& search, const std::string& trouble, TimePoint now) const {
  if (now - search.began < options_.connect_timeout) {
    search.unresolved->queue->not_found_yet(*search.unresolved, trouble);
    return !search.unresolved->queue->drop_if_unwanted(*search.unresolved);
  }
  return !fail(*search.unresolved,
               {ErrorCode::unreachable,
                concat(trouble, " (tried for ", format_duration(options_.connect_timeout), ", connect_timeout)")});
}

void EnvResolver::ask_brokers(const Search& search) {
  if (!search.unresolved->env.address.empty()) return;
  for (const LinkId broker : links_.brokers_up()) links_.send(broker, wire::Locate{search.unresolved->env.name});
}

}  // namespace askbus::detail
