// model-client TENANT PROMPT TOKENS MILLISECONDS_EACH: prints each token as it comes.
#include <iostream>

#include "messages.hpp"

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: model-client TENANT PROMPT TOKENS MILLISECONDS_EACH");
  const askbus::RpcEnv env(askbus::EnvOptions::from_environment());
  const askbus::Selection model = env.select("cluster://default/model").with_header("tenant", argv[1]);
  for (const std::string& token : model.ask<Generate>(argv[2], std::stoi(argv[3]), std::stoi(argv[4])).get())
    std::cout << askbus::printable(token) << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
