// Random trees of endpoints throw, stop and restart at random, and the books must balance at the end.
#include <askbus/testkit.hpp>

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "support/full.hpp"
#include "support/routes.hpp"

namespace askbus::test::random_trees_test {
namespace {

using namespace std::chrono_literals;
using Random = std::minstd_rand;

/// Its handler does whatever `seed` leads to, and may pass work on while `fuel` lasts.
struct Work {
  std::size_t id;
  unsigned seed;
  int fuel;
};

struct Question : Work {
  using Reply = std::size_t;
};

struct Transient : std::runtime_error {
  Transient() : std::runtime_error("transient") {}
};

/// Counts what happens to each thing that has been given a number. Any thread may call it.
class Tally {
 public:
  std::size_t open() {
    const std::scoped_lock lock(mutex_);
    ends_.push_back(0);
    return ends_.size() - 1;
  }

  void close(std::size_t id) {
    const std::scoped_lock lock(mutex_);
    ++ends_.at(id);
  }

  void expect_each_closed_once(std::string_view what) const {
    const std::scoped_lock lock(mutex_);
    for (std::size_t id = 0; id < ends_.size(); ++id) ASSERT_EQ(ends_[id], 1) << what << ' ' << id;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<int> ends_;
};

/// The books of one run, and the refs to choose from. Any thread may call it.
class World {
 public:
  Tally messages;   // Closed by a handler or a dead letter.
  Tally asks;       // By their callback.
  Tally objects;    // By their destructor.
  Tally starts;     // By on_stop.
  Tally endpoints;  // By the release of their constructor arguments.
  std::atomic<int> restarts = 0;
  std::atomic<int> dead_letters = 0;

  void enrol(const RpcEndpointRef& ref) {
    const std::scoped_lock lock(mutex_);
    refs_.push_back(ref);
  }

  /// Mostly a recent one, as the old are mostly dead.
  RpcEndpointRef pick(Random& random) {
    const std::scoped_lock lock(mutex_);
    return refs_[refs_.size() - 1 - random() % (random() % 4 == 0 ? refs_.size() : std::min(refs_.size(), 12UL))];
  }

  Work work(Random& random, int fuel) {
    return {.id = messages.open(), .seed = static_cast<unsigned>(random()), .fuel = fuel};
  }

  // With an executor, the callback runs whatever becomes of the endpoint that asked.
  void ask(Random& random, int fuel) {
    const Question question{work(random, fuel)};
    const auto at_once = [](const std::function<void()>& call) { call(); };
    pick(random).ask(question).then(at_once, [this, id = question.id, ask = asks.open()](Result<std::size_t> reply) {
      EXPECT_EQ(reply ? reply.value() : id, id);
      asks.close(ask);
    });
  }

  void bury(const DeadLetter& letter) {
    const Work* work = letter.original<Work>();
    if (work == nullptr) work = letter.original<Question>();
    if (work != nullptr) messages.close(work->id);
    ++dead_letters;
  }

  EndpointOptions options(Random& random, bool top_level) {
    EndpointOptions chosen{.name = "n" + std::to_string(++names_)};
    if (random() % 4 != 0) {
      chosen.supervision =
          Supervision{.directive = random() % 2 == 0 ? Directive::restart : static_cast<Directive>(random() % 4),
                      .rules = {when<Transient>(static_cast<Directive>(random() % 4))},
                      .all_for_one = !top_level && random() % 4 == 0,
                      .max_restarts = static_cast<unsigned>(random() % 6),
                      .backoff = {.initial = random() % 3 == 0 ? 200us : 0us}};
    }
    chosen.reentrant = random() % 3 == 0;
    chosen.own_thread = random() % 32 == 0;
    return chosen;
  }

  std::shared_ptr<void> new_life() {
    return {nullptr, [this, id = endpoints.open()](void*) { endpoints.close(id); }};
  }

 private:
  std::mutex mutex_;
  std::vector<RpcEndpointRef> refs_;
  std::atomic<int> names_ = 0;
};

/// Open in a tally for as long as it lives.
class Entry {
 public:
  explicit Entry(Tally& tally) : tally_(tally), id_(tally.open()) {}
  ~Entry() { tally_.close(id_); }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

 private:
  Tally& tally_;
  std::size_t id_;
};

class Node : public RpcEndpoint {
 public:
  using Handles = Messages<Work, Question>;

  // `seeds` outlasts restarts, so that each object behaves in its own way.
  Node(World& world, const std::shared_ptr<Random>& seeds, int depth, const std::shared_ptr<void>& /*life*/)
      : world_(world), random_((*seeds)() + 1), depth_(depth), alive_(world.objects) {
    if (one_in(8)) add_child();
    maybe_throw(40);
  }

  ~Node() override { EXPECT_EQ(handlers_under_way_, 0); }

  Task<> on_start() {
    start_ = world_.starts.open();
    for (auto left = random_() % 3; left > 0; --left) add_child();
    if (one_in(6)) co_await delay(100us);
    maybe_throw(40);
  }

  void on_stop() {
    world_.starts.close(start_.value());
    if (!restarting_) {
      EXPECT_TRUE(children().empty());
    }
    maybe_throw(8);
  }

  void on_error(const std::exception& /*cause*/) { maybe_throw(8); }

  void pre_restart(const std::exception& cause, std::string_view type) {
    ++world_.restarts;
    restarting_ = true;
    maybe_throw(8);
    one_in(3) ? world_.starts.close(start_.value()) : RpcEndpoint::pre_restart(cause, type);
  }

  void on_terminated(const Terminated& watched) {
    EXPECT_EQ(watched.reason, ErrorCode::stopped);
    maybe_throw(4);
  }

  void receive(const Work& work) {
    world_.messages.close(work.id);
    act(work);
  }

  Task<std::size_t> receive_and_reply(Question question) {
    world_.messages.close(question.id);
    const std::shared_ptr<void> guard(nullptr, [this](void*) { --handlers_under_way_; });
    ++handlers_under_way_;
    if (one_in(3)) co_await delay(100us);
    if (question.fuel > 0 && one_in(3)) {
      // Two may wait for each other, which the time limit ends.
      const auto reply = world_.pick(random_).with_timeout(5ms).ask(Question{world_.work(random_, question.fuel - 1)});
      co_await reply;
    }
    act(question);
    co_return question.id;
  }

 private:
  bool one_in(unsigned odds) { return random_() % odds == 0; }

  void maybe_throw(unsigned odds) {
    if (one_in(odds)) one_in(2) ? throw Transient() : throw std::logic_error("lasting");
  }

  void add_child() {
    if (depth_ == 4) return;
    world_.enrol(spawn<Node>(world_.options(random_, false), std::ref(world_), std::make_shared<Random>(random_()),
                             depth_ + 1, world_.new_life()));
  }

  void act(const Work& work) {
    EXPECT_FALSE(restarting_);
    Random random(work.seed);
    random.discard(2);
    switch (work.fuel > 0 ? random() % 24 : 24) {
      case 0: return stop(world_.pick(random));
      case 1: return world_.pick(random).send(PoisonPill{});
      case 2: return unwatch(world_.pick(random));
      case 3:
      case 4: return watch(world_.pick(random));
      case 5:
      case 6: return add_child();
      case 7: return void(schedule_once(100us, [this] { maybe_throw(2); }));
      case 8:
      case 9:
      case 10: world_.ask(random, work.fuel - 1); break;
      case 24: break;
      default: world_.pick(random).send(world_.work(random, work.fuel - 1));
    }
    maybe_throw(6);
  }

  World& world_;
  Random random_;
  int depth_;
  Entry alive_;
  std::optional<std::size_t> start_;
  int handlers_under_way_ = 0;
  bool restarting_ = false;
};

void plant(RpcEnv& env, World& world, Random& random) {
  world.enrol(env.setup_endpoint<Node>(world.options(random, true), std::ref(world), std::make_shared<Random>(random()),
                                       0, world.new_life()));
}

/// Does things to the trees from outside. `pause` lets the env get on with it.
void stir(RpcEnv& env, World& world, unsigned seed, const std::function<void(Random&)>& pause) {
  Random random(seed);
  for (int move = 0; move < 200; ++move) {
    const auto choice = random() % 40;
    if (choice < 2) {
      plant(env, world, random);
    } else if (choice == 2) {
      env.stop(world.pick(random));
    } else if (choice == 3) {
      env.graceful_stop(world.pick(random), 1s).then([&, id = world.asks.open()](auto) { world.asks.close(id); });
    } else if (choice < 16) {
      world.ask(random, 3);
    } else {
      world.pick(random).send(world.work(random, 3));
    }
    pause(random);
  }
}

template <class Env>
void check_seeds(unsigned seeds, const std::function<void(Env&, World&, unsigned)>& play) {
  int restarts = 0;
  int dead_letters = 0;
  for (unsigned seed = 1; seed <= seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    World world;
    {
      Env env({.threads = 3, .shutdown_timeout = forever, .log = no_log});
      env.on_dead_letter([&](const DeadLetter& letter) { world.bury(letter); });
      Random random(seed);
      plant(env, world, random);
      play(env, world, seed);
      env.shutdown();  // In the thick of it.
      const std::size_t undelivered = env.await_termination();
      EXPECT_EQ(undelivered, static_cast<std::size_t>(world.dead_letters));
      EXPECT_EQ(env.stats().pending_asks, 0U);
    }
    world.messages.expect_each_closed_once("message");
    world.asks.expect_each_closed_once("ask");
    world.objects.expect_each_closed_once("object");
    world.starts.expect_each_closed_once("start");
    world.endpoints.expect_each_closed_once("endpoint");
    restarts += world.restarts;
    dead_letters += world.dead_letters;
  }
  // Or else the runs were too tame to show anything.
  EXPECT_GT(restarts, 5 * seeds);
  EXPECT_GT(dead_letters, 5 * seeds);
}

TEST(RandomTrees, EndEveryMessageAskAndEndpointOnceWhenSteppedByHand) {
  check_seeds<testkit::TestEnv>(short_or_full(sanitized ? 30U : 150U, 3000U),
                                [](auto& env, World& world, unsigned seed) {
                                  stir(env, world, seed, [&](Random& random) {
                                    for (auto steps = random() % 6; steps > 0; --steps) env.step();
                                    if (random() % 16 == 0) env.advance(150us);
                                  });
                                });
}

TEST(RandomTrees, EndEveryMessageAskAndEndpointOnceOnRealThreads) {
  check_seeds<RpcEnv>(short_or_full(sanitized ? 8U : 30U, 500U), [](RpcEnv& env, World& world, unsigned seed) {
    const auto stir_from = [&](unsigned own_seed) {
      testkit::Probe<std::string> pacer(env);
      stir(env, world, own_seed, [&](Random& random) {
        if (random() % 4 != 0) return;
        pacer.ref().send("through the pool");
        pacer.expect<std::string>(forever);
      });
    };
    const std::jthread other(stir_from, seed + 1'000'000);
    stir_from(seed);
  });
}

}  // namespace
}  // namespace askbus::test::random_trees_test
