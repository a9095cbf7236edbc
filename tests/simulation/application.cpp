#include "application.hpp"

#include "api/wiring.hpp"
#include "cluster.hpp"
#include "exec/this_thread.hpp"

namespace askbus::simulation {

class Application::Sink : public RpcEndpoint {
 public:
  using Handles = Messages<RawMessage>;

  Sink(Application* application, std::string_view name, std::uint64_t number)
      : application_(*application), name_(name), number_(number) {}

  Task<> receive(RawMessage message) {
    const Letter& letter = application_.audit_.ran(message.type, number_);
    if (letter.hops > 0) application_.pass_on(letter);
    if (name_ == quick) co_return;
    co_await delay(application_.world().up_to(20ms));
    while (name_ == slow && application_.cluster_.stalled && !application_.runtime().shutting_down())
      co_await delay(1s);
  }

  Task<RawMessage> receive_and_reply(RawMessage message) {
    RawMessage reply{.type = message.type, .bytes = "\xc0"};
    co_await receive(std::move(message));
    co_return reply;
  }

  void on_stop() { application_.audit_.stopped(number_); }

 private:
  Application& application_;
  std::string_view name_;
  std::uint64_t number_;
};

class Application::Observer : public RpcEndpoint {
 public:
  using Handles = Messages<Known>;

  explicit Observer(Audit* audit) : audit_(*audit) {}

  void receive(const Known& target) {
    if (!watched_.emplace(target.ref, target.endpoint).second) return;
    audit_.watches(env().id(), target.endpoint);
    watch(target.ref);
  }

  void on_terminated(const Terminated& news) {
    audit_.terminated(env().id(), watched_.at(news.ref), news);
    watched_.erase(news.ref);
  }

  void on_connected(const EnvId& peer) { audit_.session_changed(env().id(), peer, true); }
  void on_disconnected(const EnvId& peer) { audit_.session_changed(env().id(), peer, false); }

 private:
  Audit& audit_;
  std::map<RpcEndpointRef, std::uint64_t> watched_;
};

Application::Application(Cluster& cluster, Machine& machine, const EnvOptions& options)
    : EnvProcess(cluster.network(), machine, options), cluster_(cluster), audit_(cluster.audit()) {
  env().on_dead_letter([this, id = env().id()](const DeadLetter& dead) { take_dead_letter(id, dead); });
  for (const std::string_view name : {quick, slow, fickle}) set_up(name);
  observer_ = env().setup_endpoint<Observer>("observer", &audit_);
  if (cluster.has_streams()) streams_.emplace(world(), audit_, cluster.stream_books(), env());
  if (cluster.has_groups() && !options.brokers.empty())
    groups_.emplace(cluster, env(), &machine == cluster.envs().front());
}

Application::~Application() {
  audit_.gone(self().incarnation);
  end_env();
}

bool Application::try_post(Letter letter) {
  if (runtime().shutting_down()) return false;
  letter.stream.env = self().incarnation;
  const RpcEndpointRef target = target_of(letter);
  if (!target || !target.recipient()->has_room()) return false;

  const std::string type = audit_.posted(letter);
  world().trace(self().name, " posts ", type, " to ", target.uri(), letter.addressee != 0 ? " by ref" : "");
  RawMessage message{.type = type, .bytes = std::string(letter.size, '\0')};
  const detail::Scoped never_waits(detail::this_thread().may_block, false);  // That would run the clock.
  if (!letter.asked) return target.send(std::move(message)), true;

  const bool cancels = letter.impatient && world().one_in(2);
  const Duration patience = world().up_to(world().one_of<Duration>({10ms, 3s}));
  const auto reply = std::make_shared<Future<RawMessage>>(
      target.with_timeout(letter.impatient && !cancels ? patience : 1h).ask(std::move(message)));
  reply->then([this, type](const Result<RawMessage>& result) { audit_.ended(type, result); });
  if (!cancels) return true;
  world().at(world().now() + patience, [weak = weak_from_this(), reply] {
    if (const auto process = weak.lock()) process->post([reply] { reply->cancel(); });
  });
  return true;
}

void Application::watch_target_of(Letter letter) {
  const RpcEndpointRef target = target_of(letter);
  if (letter.addressee == 0 || runtime().shutting_down() || !observer_.recipient()->has_room()) return;
  observer_.send(Known{target, letter.addressee});
}

void Application::read_a_stream() {
  const auto root_of = [this](const std::optional<Letter>& way) {
    if (!way || way->form == Form::by_ref) return std::string();
    const std::string& name = way->stream.to;
    return way->form == Form::by_name ? concat("askbus://", name)
                                      : concat("askbus.tcp://", name, "@", cluster_.env_named(name).address());
  };
  const std::optional<Letter> way = cluster_.pick_target(machine(), quick);
  if (root_of(way).empty() || runtime().shutting_down()) return;
  streams_->read_one(root_of(way),
                     world().one_in(3) ? root_of(cluster_.pick_target(cluster_.env_named(way->stream.to), quick)) : "");
}

void Application::toggle_fickle() {
  if (runtime().shutting_down()) return;
  world().trace(self().name, fickle_lives_ ? " stops " : " sets up ", fickle);
  if (std::exchange(fickle_lives_, false)) return env().stop(endpoints_.find(fickle)->second.ref);
  if (env().wiring().dispatcher->user()->children.find(fickle)) return;  // It has yet to end.
  set_up(fickle);
  fickle_lives_ = true;
}

void Application::take_dead_letter(const EnvId& id, const DeadLetter& dead) {
  if (dead.type.starts_with("s.Want")) return;
  if (dead.type.starts_with('m')) return audit_.dead_letter(id, dead);
  cluster_.topic_audit().dead_letter(id, dead);
  cluster_.service_audit().dead_letter(id, dead);
}

void Application::set_up(std::string_view name) {
  const std::uint64_t number = cluster_.new_endpoint_number();
  endpoints_[std::string(name)] = {env().setup_endpoint<Sink>(name, this, name, number), number};
}

// In a handler, so a full target holds the endpoint. Messages keep to endpoints of one name, and so form rings.
void Application::pass_on(const Letter& letter) {
  const std::string& endpoint = letter.stream.endpoint;
  std::optional<Letter> next = cluster_.pick_target(machine(), endpoint);
  if (!next || runtime().shutting_down()) return;
  next->stream.env = self().incarnation;
  next->stream.sender = concat(endpoint, "#", endpoints_.at(endpoint).endpoint);
  next->size = letter.size;
  next->hops = letter.hops - 1;
  const RpcEndpointRef target = target_of(*next);
  if (!target) return;
  const std::string type = audit_.posted(*next);
  world().trace(self().name, " passes it on as ", type, " to ", target.uri(), next->addressee != 0 ? " by ref" : "");
  target.send(RawMessage{.type = type, .bytes = std::string(next->size, '\0')});
}

// A ref comes from a third party, as in a message, so its first use may be the first contact.
RpcEndpointRef Application::target_of(Letter& letter) {
  const Stream& stream = letter.stream;
  const Machine& machine = cluster_.env_named(stream.to);
  const std::string path = "/user/" + stream.endpoint;
  Known& known = refs_[{stream.to, stream.endpoint, letter.form}];
  if (letter.form != Form::by_ref) {
    const std::string address = letter.form == Form::by_address ? machine.address() : "";
    if (!known.ref) known.ref = RpcEndpointRef(env().wiring().refs->select({stream.to, address, path}));
  } else if (machine.process && (!known.ref || world().one_in(8))) {
    const Known& theirs = Cluster::application_on(machine).endpoints_.at(stream.endpoint);
    known = {RpcEndpointRef(runtime().bind(theirs.ref.env_id(), path, theirs.ref.recipient()->uid())), theirs.endpoint};
  }
  letter.addressee = known.endpoint;
  return known.ref;
}

}  // namespace askbus::simulation
