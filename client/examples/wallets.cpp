// example-wallets [FILE]: players' wallets as entities on two hosts. Run it twice: the money is still there.
#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>
#include <askbus/cluster.hpp>

#include <iostream>

struct Wallet {
  long balance = 0;
  ASKBUS_FIELDS(balance);
};

struct Deposit {
  long amount = 0;
  using Reply = long;
  ASKBUS_MESSAGE("game.Deposit", amount);
};

struct Withdraw {
  long amount = 0;
  using Reply = long;
  ASKBUS_MESSAGE("game.Withdraw", amount);
};

struct Player : askbus::Entity<Wallet> {
  using Handles = askbus::Messages<Deposit, Withdraw>;

  long receive_and_reply(Deposit deposit) { return state().balance += deposit.amount; }

  long receive_and_reply(Withdraw withdrawal) {
    if (withdrawal.amount > state().balance)
      throw askbus::Refusal("too_poor", std::string(key()) + " has not that much");
    return state().balance -= withdrawal.amount;
  }
};

/// What each process of a real backend would be.
struct Host {
  Host(const std::string& broker, const std::string& store)
      : env({.brokers = {broker}}), cluster(env, {.store = store}) {
    cluster.host<Player>("players");
  }

  askbus::RpcEnv env;
  askbus::Cluster cluster;
};

int main(int argc, char** argv) try {
  const std::string store = argc > 1 ? argv[1] : "wallets.db";
  const askbus::Broker broker({.listen = "127.0.0.1:0"});
  const askbus::RpcEnv client({.brokers = {broker.address()}});
  const askbus::Selection players = client.select("cluster://default/players");

  auto first = std::make_unique<Host>(broker.address(), store);
  for (const char* name : {"ada", "leo"})
    std::cout << name << " has " << players.with_key(name).ask<Deposit>(10).get() << '\n';

  const Host second(broker.address(), store);
  first = nullptr;
  std::cout << "the first host has left\n";
  std::cout << "leo has " << players.with_key("leo").ask<Withdraw>(3).get() << '\n';
  std::cout << players.with_key("max").ask<Withdraw>(1).result().error().refusal_text() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
