// What g++ before 13 would miscompile. Each case has a reply type of its own, since a compiler reports a template
// only once.
#include <askbus/asio.hpp>
#include <askbus/askbus.hpp>

using namespace askbus;

struct Address {
  std::string street;
  ASKBUS_FIELDS(street);
};

template <int case_number>
struct Visit {
  Address address;
  using Reply = std::array<int, case_number>;
  ASKBUS_MESSAGE("test.Visit", address);
};

struct Add {
  int left;
  int right;
  using Reply = int;
  ASKBUS_MESSAGE("test.Add", left, right);
};

struct Errand {
  std::function<void()> function;
  using Reply = char;
};

Task<> refused(RpcEndpointRef ref, Selection selection, Address address) {
  // error: Write `co_await ref.ask<M>(fields...)`, or name the future first
  co_await ref.ask(Visit<1>{address});

  // error: g++ before 13 miscompiles
  co_await ref.ask<Visit<2>>(Address{address.street});

  // error: g++ before 13 miscompiles
  co_await selection.ask(Visit<3>{address});

  // error: g++ before 13 miscompiles
  co_await selection.ask<Visit<4>>(Address{address.street});

  // error: g++ before 13 miscompiles
  co_await *ref.try_ask(Visit<5>{address});

  // error: g++ before 13 miscompiles
  co_await when_all(ref.ask<Add>(1, 2), ref.ask(Visit<6>{address}));

  // error: g++ before 13 miscompiles
  co_await when_all(when_all(ref.ask<Visit<7>>(Address{address.street})));

  // error: g++ before 13 miscompiles
  co_await ref.ask(RawMessage{"test.Visit", address.street});

  // error: g++ before 13 miscompiles
  co_await ref.ask<Errand>([address] {});
}

Task<> refused_when_typed(Typed<Messages<Visit<13>>> typed, Address address) {
  // error: g++ before 13 miscompiles
  co_await typed.with_retry().with_header("a", "b").ask(Visit<13>{address});
}

Stream<Address> refused_as_an_item(Address address) {
  // error: `Item item{...}; co_yield askbus::moved(item);`
  co_yield Address{address.street};

  co_yield address;
  co_yield moved(address);
}

asio::awaitable<void> refused_in_asio(RpcEndpointRef ref, Address address) {
  // error: g++ before 13 miscompiles a temporary struct in a co_await
  co_await async_ask(ref, Visit<14>{address});

  // error: g++ before 13 miscompiles a temporary struct in a co_await
  co_await async_send(ref, Visit<15>{address});

  // error: g++ before 13 miscompiles a temporary struct in a co_await
  co_await async_wait(ref.ask(Visit<16>{address}));

  co_await async_ask<Visit<17>>(ref, address);
}

Task<> allowed(RpcEndpointRef ref, Address address) {
  co_await ref.ask<Visit<8>>(address);
  co_await ref.ask(Add{1, 2});  // It has no destructor to run twice.
  co_await ref.ask(std::string("text"));

  const Visit<9> visit{address};
  co_await ref.ask(visit);

  auto first = ref.ask(Visit<10>{address});
  co_await first;

  auto second = ref.ask(Visit<11>{address});
  co_await when_all(second, ref.ask<Visit<12>>(address));
}
