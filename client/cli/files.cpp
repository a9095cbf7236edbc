// serve, fetch and upload.
#include <askbus/rpc_env.hpp>

#include "commands.hpp"
#include "interrupts.hpp"
#include "progress_bar.hpp"

namespace askbus::cli {
namespace {

using Start = std::function<Future<std::uint64_t>(RpcEnv&, ProgressCallback)>;

void transfer(const EnvOptions& options, const Start& start) {
  Interrupts interrupts;
  ProgressBar bar;  // It outlasts the env, whose thread draws it.
  RpcEnv env(options);
  interrupts.defer();
  const Future<std::uint64_t> size = start(env, bar.callback());
  const std::stop_callback on_interrupt(interrupts.token(), [&size] { size.cancel(); });
  size.get();
}

}  // namespace

void run(const Serve& command) {
  Interrupts interrupts;
  RpcEnv env(command.env);
  env.file_server().add_directory("", command.directory);
  if (command.uploads) env.file_server().accept_uploads("", command.directory, *command.uploads);
  const std::stop_callback on_interrupt(interrupts.token(), [&env] { env.shutdown(); });
  interrupts.ready(env.address().empty() ? env.name() : env.address());
  env.await_termination();
}

void run(const Fetch& command) {
  transfer(command.env, [&](RpcEnv& env, ProgressCallback show) {
    return env.async_fetch_file(command.uri, command.file, {.on_progress = std::move(show)});
  });
}

void run(const Upload& command) {
  transfer(command.env, [&](RpcEnv& env, ProgressCallback show) {
    return env.async_upload_file(command.file, command.uri,
                                 {.overwrite = command.overwrite, .on_progress = std::move(show)});
  });
}

}  // namespace askbus::cli
