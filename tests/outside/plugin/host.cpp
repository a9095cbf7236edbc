#include <dlfcn.h>

#include <iostream>

#include "messages.hpp"

int main(int count, char** arguments) {
  void* const plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (plugin == nullptr) return 1;
  askbus::RpcEnv env({.log = [](askbus::LogLevel, std::string_view) {}});
  reinterpret_cast<void (*)(askbus::RpcEnv&)>(dlsym(plugin, "install"))(env);

  const askbus::Selection dispenser = env.select("dispenser");
  const Ticket ticket = dispenser.ask(Draw{"ada"}).get();
  std::cout << "ticket " << ticket.number << " for " << ticket.holder << ", and a namesake is "
            << dispenser.ask(Namesake{}).result().error().code() << '\n';
}
