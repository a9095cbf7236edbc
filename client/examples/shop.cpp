// A small shop to watch with `askbus web`. Start `example-shop NAME` for stock, payments-1, mailer, orders-1 and
// storefront, and with other numbers for more. Some cards are declined, and now and then the ledger stalls.
#include <askbus/askbus.hpp>

#include <iostream>
#include <thread>

using namespace std::chrono_literals;

struct Checkout {
  std::string item;
  int order = 0;
  using Reply = std::string;
  ASKBUS_MESSAGE("shop.Checkout", item, order);
};

struct Reserve {
  std::string item;
  using Reply = int;
  ASKBUS_MESSAGE("shop.Reserve", item);
};

struct Charge {
  int order = 0;
  int cents = 0;
  using Reply = void;
  ASKBUS_MESSAGE("shop.Charge", order, cents);
};

struct Book {
  int order = 0;
  using Reply = void;
  ASKBUS_MESSAGE("shop.Book", order);
};

struct Sold {
  std::string item;
  int order = 0;
  ASKBUS_MESSAGE("shop.Sold", item, order);
};

struct Storefront : askbus::RpcEndpoint {
  void on_start() {
    schedule_repeating(50ms, [this] {
      const char* const item = std::array{"kettle", "lamp", "chair"}.at(++orders % 3);
      std::ignore = env().select("cluster://default/checkout").ask<Checkout>(item, orders);
    });
  }

  int orders = 0;
};

struct Orders : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Checkout>;

  askbus::Task<> on_start() { co_await join("checkout"); }

  askbus::Task<std::string> receive_and_reply(Checkout checkout) {
    const int cents = co_await env().select("askbus://stock/user/shelves").ask<Reserve>(checkout.item);
    co_await env().select("cluster://default/payments").ask<Charge>(checkout.order, cents);
    env().publish("orders.sold", Sold{checkout.item, checkout.order});
    co_return "order " + std::to_string(checkout.order) + " is paid";
  }
};

struct Shelves : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Reserve>;

  static int receive_and_reply(const Reserve& reserve) { return static_cast<int>(reserve.item.size()) * 499; }
};

/// No message to it leaves its env, so no tap sees it.
struct Ledger : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Book>;

  void receive_and_reply(Book /*book*/) { std::this_thread::sleep_for(++entries % 150 == 10 ? 400ms : 1ms); }

  int entries = 0;
};

struct Payments : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Charge>;

  askbus::Task<> on_start() {
    ledger = spawn<Ledger>({.name = "ledger", .own_thread = true});
    co_await join("payments");
  }

  askbus::Task<> receive_and_reply(Charge charge) {
    if (charge.order % 19 == 0) throw askbus::Refusal("declined", "the card was declined");
    co_await ledger.ask<Book>(charge.order);
  }

  askbus::RpcEndpointRef ledger;
};

struct Mailer : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Sold>;

  askbus::Task<> on_start() { co_await subscribe("orders.*"); }
  void receive(const Sold& /*sold*/) { ++receipts; }

  int receipts = 0;
};

int main(int argc, char** argv) try {
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.name = argc == 2 ? argv[1] : "";
  const std::string role = options.name.substr(0, options.name.find('-'));
  askbus::RpcEnv env(std::move(options));
  if (role == "storefront") {
    env.setup_endpoint<Storefront>("customers");
  } else if (role == "orders") {
    env.setup_endpoint<Orders>("desk");
  } else if (role == "stock") {
    env.setup_endpoint<Shelves>("shelves");
  } else if (role == "payments") {
    env.setup_endpoint<Payments>("till");
  } else if (role == "mailer") {
    env.setup_endpoint<Mailer>("receipts");
  } else {
    std::cerr << "usage: example-shop storefront|orders|stock|payments|mailer[-NUMBER]\n";
    return 2;
  }
  std::cerr << "ready " + env.name() + "\n";
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << "example-shop: " << askbus::printable(error.what()) << '\n';
  return 1;
}
