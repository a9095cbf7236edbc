#include "support/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <utility>

#include "text.hpp"

namespace askbus::test {
namespace {

using Ends = std::array<int, 2>;

void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Process::Process(std::vector<std::string> command, std::vector<std::string> environment) : name_(command.at(0)) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::string_view(*entry).find('=') + 1);
    if (std::ranges::none_of(environment, [&](const auto& each) { return each.starts_with(name); }))
      environment.emplace_back(*entry);
  }
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);
  Ends in{};
  Ends out{};
  Ends err{};
  // A socket for its input, because writing to one can be kept from raising SIGPIPE.
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in.data()) == 0, "socketpair");
  check(pipe2(out.data(), O_CLOEXEC) == 0 && pipe2(err.data(), O_CLOEXEC) == 0, "pipe2");
  id_ = fork();
  check(id_ >= 0, "fork");
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(in[0], STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    dup2(err[1], STDERR_FILENO);
    execvpe(arguments[0], arguments.data(), variables.data());
    _exit(127);
  }
  for (const int descriptor : {in[0], out[1], err[1]}) close(descriptor);
  input_ = in[1];
  out_.reader = std::jthread([this, out] { collect(out_, out[0]); });
  err_.reader = std::jthread([this, err] { collect(err_, err[0]); });
}

Process::~Process() {
  close_input();
  if (status_) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

template <class Condition>
void Process::await(std::unique_lock<std::mutex>& lock, const Stream& stream, Duration limit, std::string_view what,
                    const Condition& condition) {
  changed_.wait_for(lock, limit, [&] { return stream.ended || condition(); });
  if (!condition())
    throw std::runtime_error(concat("waited in vain for ", what, " of ", name_, ", which wrote:\n", err_.text));
}

std::string Process::ready() {
  std::unique_lock lock(mutex_);
  std::string rest;
  await(lock, err_, patience, "the ready line", [&] {
    const std::string text = "\n" + err_.text;
    const std::size_t start = text.find("\nready ");
    const std::size_t end = start == std::string::npos ? start : text.find('\n', start + 1);
    if (end != std::string::npos) rest = text.substr(0, end).substr(start + std::string_view("\nready ").size());
    return end != std::string::npos;
  });
  return rest;
}

std::string Process::next_line(Duration limit) {
  std::unique_lock lock(mutex_);
  await(lock, out_, limit, "a line", [this] { return out_.text.find('\n', lines_end_) != std::string::npos; });
  const std::size_t start = std::exchange(lines_end_, out_.text.find('\n', lines_end_) + 1);
  return out_.text.substr(start, lines_end_ - 1 - start);
}

void Process::write(std::string_view input) {
  while (!input.empty()) {
    const ssize_t written = send(input_, input.data(), input.size(), MSG_NOSIGNAL);
    check(written > 0, "send");
    input.remove_prefix(static_cast<std::size_t>(written));
  }
}

void Process::close_input() {
  if (input_ >= 0) close(std::exchange(input_, -1));
}

void Process::signal(int number) const {
  if (status_) return;
  kill(id_, number);

  // Its threads go on for a moment, in which one could still answer.
  siginfo_t stopped{};
  if (number == SIGSTOP) waitid(P_PID, static_cast<id_t>(id_), &stopped, WSTOPPED | WEXITED | WNOWAIT);
}

int Process::wait(Duration limit) {
  if (status_) return *status_;
  close_input();
  std::unique_lock lock(mutex_);
  await(lock, out_, limit, "the end", [this] { return out_.ended; });
  await(lock, err_, limit, "the end", [this] { return err_.ended; });
  int status = 0;
  waitpid(id_, &status, 0);
  return *(status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

std::string Process::out() const {
  const std::scoped_lock lock(mutex_);
  return out_.text;
}

std::string Process::err() const {
  const std::scoped_lock lock(mutex_);
  return err_.text;
}

void Process::collect(Stream& stream, int descriptor) {
  std::array<char, 65536> chunk{};
  for (bool ended = false; !ended;) {
    const ssize_t count = read(descriptor, chunk.data(), chunk.size());
    ended = count <= 0;
    const std::scoped_lock lock(mutex_);
    if (!ended) stream.text.append(chunk.data(), static_cast<std::size_t>(count));
    stream.ended = ended;
    changed_.notify_all();
  }
  close(descriptor);
}

}  // namespace askbus::test
