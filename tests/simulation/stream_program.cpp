#include "stream_program.hpp"

#include "exec/this_thread.hpp"

namespace askbus::simulation {

/// Counts as open for as long as it lives.
class OpenEnd {
 public:
  OpenEnd(StreamBooks& books, const RpcEnv& env) : count_(books.open[env.id().incarnation]) { ++count_; }
  ~OpenEnd() { --count_; }
  OpenEnd(const OpenEnd&) = delete;
  OpenEnd& operator=(const OpenEnd&) = delete;

 private:
  int& count_;
};

namespace {

constexpr std::string_view source_path = "/user/source";

std::string item_number(int index, std::size_t padding) { return std::to_string(index) + std::string(padding, '.'); }

askbus::Stream<std::string> numbered_items(int count, std::size_t padding) {
  for (int index = 0; index < count; ++index) co_yield item_number(index, padding);
}

/// For so many items, or with `echo` for those again.
struct WantItems {
  int count = 0;
  std::size_t padding = 0;
  std::string onward = {};
  askbus::Stream<std::string> echo = {};
  using Reply = askbus::Stream<std::string>;
  ASKBUS_MESSAGE("s.WantItems", count, padding, onward, echo);
};

class ItemSource : public RpcEndpoint {
 public:
  using Handles = Messages<WantItems>;

  ItemSource(World* world, StreamBooks* books) : world_(*world), books_(*books) {}

  askbus::Stream<std::string> receive_and_reply(WantItems wanted) {
    const std::string onward = std::exchange(wanted.onward, {});
    if (!onward.empty()) return forward(select(concat(onward, source_path)), std::move(wanted));
    return produce(wanted.echo ? std::move(wanted.echo) : numbered_items(wanted.count, wanted.padding));
  }

 private:
  askbus::Stream<std::string> produce(askbus::Stream<std::string> items) {
    const OpenEnd producer(books_, env());
    while (auto item = co_await items.next()) {
      if (world_.one_in(40)) co_await delay(world_.up_to(100ms));
      co_yield std::move(*item);
    }
  }

  World& world_;
  StreamBooks& books_;
};

}  // namespace

class StreamProgram::Reading : public std::enable_shared_from_this<Reading> {
 public:
  Reading(const StreamProgram& program, int count, std::size_t padding)
      : audit_(program.audit_),
        books_(program.books_),
        reader_(books_, program.env_),
        count_(count),
        padding_(padding),
        leaves_at_(program.world_.one_in(5) ? static_cast<int>(program.world_.below(20)) : -1) {}

  void begin(askbus::Stream<std::string> items) {
    items_ = std::move(items);
    go_on();
  }

 private:
  // NOLINTBEGIN(misc-no-recursion): each goes on in a later turn
  void go_on() {
    if (next_ == leaves_at_) return;
    items_.next().then(
        [self = shared_from_this()](const Result<std::optional<std::string>>& item) { self->take(item); });
  }

  void take(const Result<std::optional<std::string>>& item) {
    if (!item) {
      if (audit_.keeps_sessions()) audit_.fail(Promise::streams_last, item.error().what());
    } else if (!item.value()) {
      ++books_.whole;
      if (next_ != count_)
        audit_.fail(Promise::whole_streams, "a stream is complete after ", next_, " of ", count_, " items");
    } else {
      if (*item.value() != item_number(next_++, padding_))
        audit_.fail(Promise::whole_streams, "item ", next_ - 1, " of a stream is another");
      go_on();
    }
  }
  // NOLINTEND(misc-no-recursion)

  Audit& audit_;
  StreamBooks& books_;
  const OpenEnd reader_;
  const int count_;
  const std::size_t padding_;
  const int leaves_at_;
  askbus::Stream<std::string> items_;
  int next_ = 0;
};

StreamProgram::StreamProgram(World& world, Audit& audit, StreamBooks& books, RpcEnv& env)
    : world_(world), audit_(audit), books_(books), env_(env) {
  env.setup_endpoint<ItemSource>("source", &world, &books);
}

void StreamProgram::read_one(const std::string& from, const std::string& onward) {
  const bool is_large = world_.one_in(10);
  WantItems wanted{.count = is_large ? 3 : world_.one_of({0, 1, 30, 120}),
                   .padding = is_large ? 70 * kib : world_.one_of({0UL, 200UL}),
                   .onward = onward};
  if (world_.one_in(3)) wanted.echo = numbered_items(wanted.count, wanted.padding);
  const auto reading = std::make_shared<Reading>(*this, wanted.count, wanted.padding);
  const detail::Scoped never_waits(detail::this_thread().may_block, false);  // That would run the clock.
  // What becomes of an ask is judged with the other messages.
  env_.select(concat(from, source_path))
      .ask(std::move(wanted))
      .then([reading](Result<askbus::Stream<std::string>> items) {
        if (items) reading->begin(std::move(items).value());
      });
}

}  // namespace askbus::simulation
