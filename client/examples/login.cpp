// A service that registers users and logs them in, asked from another env. It says no with a Refusal.
#include <askbus/askbus.hpp>

#include <iostream>
#include <map>

struct Register {
  std::string user;
  std::string password;
  using Reply = void;
  ASKBUS_MESSAGE("accounts.Register", user, password);
};

struct Welcome {
  std::string user;
  int visit = 0;
  ASKBUS_FIELDS(user, visit);
};

struct Login {
  std::string user;
  std::string password;
  using Reply = Welcome;
  ASKBUS_MESSAGE("accounts.Login", user, password);
};

class Accounts : public askbus::RpcEndpoint {
 public:
  using Handles = askbus::Messages<Register, Login>;

  void receive_and_reply(Register request) {
    const bool added = accounts_.try_emplace(request.user, Account{request.password}).second;
    if (!added) throw askbus::Refusal("taken", request.user + " is already registered");
  }

  Welcome receive_and_reply(Login request) {
    const auto found = accounts_.find(request.user);
    if (found == accounts_.end() || found->second.password != request.password)
      throw askbus::Refusal("denied", "wrong user or password");
    return {request.user, ++found->second.visits};
  }

 private:
  struct Account {
    std::string password;  // A real service would keep only a salted hash.
    int visits = 0;
  };

  std::map<std::string, Account> accounts_;  // Handlers run one at a time, so it needs no lock.
};

int main() try {
  askbus::RpcEnv server({.name = "server", .listen = "127.0.0.1:0"});
  server.setup_endpoint<Accounts>("accounts");

  askbus::RpcEnv client;
  const auto accounts = client.setup_endpoint_ref(server.address(), "accounts");
  accounts.ask(Register{"leo", "secret"}).get();
  std::cout << "registered leo\n";

  const auto again = accounts.ask(Register{"leo", "other"}).result();
  std::cout << again.error().refusal_code() << ": " << again.error().refusal_text() << '\n';

  for (const char* password : {"secret", "guess", "secret"}) {
    if (const auto login = accounts.ask(Login{"leo", password}).result()) {
      std::cout << "welcome, " << login.value().user << " (visit " << login.value().visit << ")\n";
    } else {
      std::cout << login.error().refusal_code() << ": " << login.error().refusal_text() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
