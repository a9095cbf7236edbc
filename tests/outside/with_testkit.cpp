// Uses the two other installed targets.
#include <askbus/broker.hpp>
#include <askbus/testkit.hpp>

int main() {
  const askbus::Broker broker({.listen = "127.0.0.1:0"});
  askbus::testkit::TestEnv env;
  askbus::testkit::Probe<std::string> probe(env);
  probe.ref().send(broker.address());
  return probe.expect<std::string>() == broker.address() ? 0 : 1;
}
