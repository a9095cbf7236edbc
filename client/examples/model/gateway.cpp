// model-gateway TENANT...: lets those tenants use the workers.
#include <iostream>
#include <set>

#include "messages.hpp"

class TenantCheck : public askbus::Interceptor {
 public:
  explicit TenantCheck(std::set<std::string, std::less<>> tenants) : tenants_(std::move(tenants)) {}

  void on_message(askbus::Incoming& request) override {
    if (!tenants_.contains(request.header("tenant")))
      throw askbus::Refusal("unknown_tenant", "set the header `tenant`");
  }

 private:
  std::set<std::string, std::less<>> tenants_;
};

struct Gateway : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Generate>;

  askbus::Task<> on_start() {
    co_await join("model");
    std::cerr << "ready " + env().name() + "\n";
  }

  askbus::Stream<std::string> receive_and_reply(Generate request) { return forward(workers, std::move(request)); }

  askbus::Selection workers = select("cluster://default/workers");
};

int main(int argc, char** argv) try {
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.interceptors = {std::make_shared<TenantCheck>(std::set<std::string, std::less<>>(argv + 1, argv + argc))};
  askbus::RpcEnv env(std::move(options));
  env.setup_endpoint<Gateway>("gateway");
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
