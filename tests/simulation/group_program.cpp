#include "group_program.hpp"

#include "api/wiring.hpp"
#include "cluster.hpp"
#include "exec/this_thread.hpp"
#include "group_messages.hpp"
#include "groups/topic.hpp"

namespace askbus::simulation {
namespace {

struct Toggle {
  std::string pattern;
};

std::string any_pattern(World& world) { return world.one_of({"a.*", "a.1", "b", "*"}); }
std::string uri_of(std::string_view service) { return concat("cluster://default/", service); }

struct Flaky : RpcEndpoint {
  using Handles = Messages<Job>;
  explicit Flaky(bool broken) : broken(broken) {}
  void on_start() { join("flaky"); }
  Task<std::size_t> receive_and_reply(Job job) {
    if (broken) throw std::runtime_error("it is broken");
    co_await delay(5ms);
    co_return job.number;
  }
  bool broken;
};

struct Caller : RpcEndpoint {
  Caller(Audit* audit, std::shared_ptr<int> failures) : audit(*audit), failures(std::move(failures)) {}
  Task<> on_start() {
    for (int left = 25; left > 0; --left) {
      try {
        co_await select(uri_of("flaky")).ask<Job>(std::size_t{0});
      } catch (const Error&) {
        if (++*failures > 25)
          audit.fail(Promise::failures_draw_nothing, "one broken member has failed a quarter of the asks");
      }
    }
  }
  Audit& audit;
  std::shared_ptr<int> failures;
};

}  // namespace

class GroupProgram::Reader : public RpcEndpoint {
 public:
  using Handles = Messages<News, Missed, Toggle>;

  Reader(GroupProgram* program, std::uint64_t number) : program_(*program), number_(number) {}

  void on_start() { receive(Toggle{any_pattern(program_.world_)}); }
  void on_stop() {
    audit_.unsubscribed(number_);
    program_.starting_ -= pending_;
  }

  void receive(const News& news) { audit_.received(number_, news.number, topic()); }
  void receive(const Missed& missed) { audit_.missed(number_, missed); }

  void receive(const Toggle& toggle) {
    const std::string& pattern = toggle.pattern;
    if (patterns_.erase(pattern) > 0) {
      audit_.unsubscribed(number_, pattern);
      return unsubscribe(pattern);
    }
    const std::uint64_t attempt = patterns_[pattern] = ++attempts_;
    ++pending_;
    ++program_.starting_;
    subscribe(pattern).then([this, pattern, attempt, began = now()](const Result<void>& result) {
      --pending_;
      program_.completed(began, "a subscription");
      if (result && patterns_.contains(pattern) && patterns_.at(pattern) == attempt)
        audit_.subscribed(number_, env().id(), pattern);
    });
  }

 private:
  GroupProgram& program_;
  TopicAudit& audit_ = program_.cluster_.topic_audit();
  std::uint64_t number_;
  std::map<std::string, std::uint64_t> patterns_;
  std::uint64_t attempts_ = 0;
  int pending_ = 0;
};

class GroupProgram::Member : public RpcEndpoint {
 public:
  using Handles = Messages<Chore, Job>;

  Member(GroupProgram* program, std::string_view service, std::uint64_t number)
      : program_(*program), service_(service), number_(number) {}

  void on_start() {
    joining_ = true;
    ++program_.starting_;
    join(service_).then([this, began = now()](const Result<void>&) {
      joining_ = false;
      program_.completed(began, "a join");
    });
  }
  void on_stop() { program_.starting_ -= joining_ ? 1 : 0; }

  void receive(Chore chore) { program_.cluster_.service_audit().ran(chore.number, number_); }

  void receive_and_reply(Job job, const Responder<std::size_t>& responder) {
    receive(Chore{job.number});
    schedule_once(program_.world_.up_to(30ms), [responder, job] { responder.reply(job.number); });
  }

 private:
  GroupProgram& program_;
  std::string_view service_;
  std::uint64_t number_;
  bool joining_ = false;
};

class GroupProgram::UpgradedMember : public Member {
 public:
  using Handles = Messages<Chore, Job, NewJob>;
  using Member::Member;
  using Member::receive_and_reply;

  std::size_t receive_and_reply(NewJob job) {
    receive(Chore{job.number});
    return job.number;
  }
};

GroupProgram::GroupProgram(Cluster& cluster, RpcEnv& env, bool upgraded)
    : cluster_(cluster), world_(cluster.world()), env_(env), upgraded_(upgraded) {
  add_reader();
  for (const std::string_view service : services) add_member(service);
}

void GroupProgram::publish(const std::string& topic, std::size_t size) {
  detail::Runtime& runtime = readers_.front().recipient()->runtime();
  if (runtime.shutting_down()) return;
  if (!env_.wiring().refs->groups->publication_to(topic, {}).has_room()) {
    // Only an env that keeps asking can be said to wait.
    const TimePoint since = full_since_.try_emplace(topic, world_.now()).first->second;
    if (size > 0 && cluster_.audit().is_healthy(env_.id())) cluster_.audit().check_wait(since, "a publisher");
    if (size == 0) full_since_.erase(topic);
    return;
  }
  full_since_.erase(topic);
  const detail::Scoped never_waits(detail::this_thread().may_block, false);  // That would run the clock.
  env_.publish(topic, News{cluster_.topic_audit().published(env_.id(), topic), std::string(size, 'x')});
}

void GroupProgram::call_a_service() {
  if (readers_.front().recipient()->runtime().shutting_down()) return;
  ServiceAudit& audit = cluster_.service_audit();
  const ServiceAudit::Call call{.caller = env_.id(),
                                .service = std::string(services.at(world_.below(services.size()))),
                                .key = world_.one_in(2) ? std::to_string(world_.below(4)) : "",
                                .asked = world_.one_in(2)};
  Selection service = env_.select(uri_of(call.service)).with_timeout(1h);
  if (!call.key.empty()) service = service.with_key(call.key);
  const std::size_t number = audit.posted(call);
  const auto report = [&audit, number](const Result<std::size_t>& result) { audit.ended(number, result); };
  const detail::Scoped never_waits(detail::this_thread().may_block, false);
  if (!call.asked) return service.send(Chore{number});
  call.key.empty() && world_.one_in(3) ? service.ask(NewJob{number}).then(report)
                                       : service.ask(Job{number}).then(report);
}

void GroupProgram::change_subscriptions() {
  if (readers_.front().recipient()->runtime().shutting_down()) return;
  const detail::Scoped never_waits(detail::this_thread().may_block, false);
  if (!world_.one_in(3)) return readers_[world_.below(readers_.size())].send(Toggle{any_pattern(world_)});
  if (readers_.size() < 3) return add_reader();
  env_.stop(readers_.back());
  readers_.pop_back();
}

void GroupProgram::change_members() {
  if (readers_.front().recipient()->runtime().shutting_down()) return;
  cluster_.service_audit().members_change(std::string(shifting));
  if (extra_members_.size() < 2) extra_members_.push_back(add_member(shifting));
  if (!world_.one_in(2)) return;
  world_.trace(env_.name(), " stops ", extra_members_.front().path(), " in good order");
  env_.graceful_stop(extra_members_.front(), 1h);
  extra_members_.pop_front();
}

void GroupProgram::list_members() {
  for (const std::string_view service : services) {
    env_.select(uri_of(service)).identify().then([this, service](const Result<std::vector<RpcEndpointRef>>& members) {
      cluster_.service_audit().listed(env_.id(), std::string(service),
                                      members ? members.value() : std::vector<RpcEndpointRef>(),
                                      cluster_.members_of(service));
    });
  }
}

std::size_t GroupProgram::members_of(std::string_view service) const {
  return 1 + (service == shifting ? extra_members_.size() : 0);
}

void GroupProgram::call_past_a_broken_member() {
  for (const char* name : {"broken", "sound-1", "sound-2", "sound-3"}) env_.setup_endpoint<Flaky>(name, *name == 'b');
  const auto failures = std::make_shared<int>(0);
  for (int each = 0; each < 4; ++each)
    env_.setup_endpoint<Caller>(concat("caller-", each), &cluster_.audit(), failures);
}

void GroupProgram::add_reader() {
  const std::uint64_t number = cluster_.new_endpoint_number();
  readers_.push_back(env_.setup_endpoint<Reader>(concat("reader-", number), this, number));
}

RpcEndpointRef GroupProgram::add_member(std::string_view service) {
  const std::uint64_t number = cluster_.new_endpoint_number();
  const std::string name = concat("member-", number);
  return upgraded_ ? env_.setup_endpoint<UpgradedMember>(name, this, service, number)
                   : env_.setup_endpoint<Member>(name, this, service, number);
}

void GroupProgram::completed(TimePoint began, std::string_view what) {
  --starting_;
  if (cluster_.audit().is_healthy(env_.id())) cluster_.audit().check_wait(began, what);
}

}  // namespace askbus::simulation
