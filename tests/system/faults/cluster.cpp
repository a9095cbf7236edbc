#include "cluster.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "support/own_address.hpp"

namespace askbus::test::faults {
namespace {

double to_megabytes(const std::string& kibibytes) { return std::stod(kibibytes) * 1024 / 1e6; }

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  for (const TimePoint limit = now() + ample; !condition(); std::this_thread::sleep_for(2ms)) {
    if (now() >= limit) return false;
  }
  return true;
}

void figure_share(std::string_view what, double share, double least, double most) {
  figure(what, 100 * share, "%", 100 * most);
  EXPECT_TRUE(!full() || sanitized || share >= least) << what << " is under " << 100 * least << " %";
}

Duration cpu_time(pid_t process) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0)
    throw std::runtime_error(concat("process ", process, " has ended"));
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

void expect_exactly(const Tally& tally, std::uint64_t count) {
  EXPECT_EQ(tally.received, count);
  EXPECT_EQ(tally.skipped, 0);
  EXPECT_EQ(tally.repeated, 0);
  figure("messages carried", static_cast<double>(tally.received));
}

Node::Node(std::string name, std::string listen, std::function<std::vector<std::string>(const std::string&)> command)
    : name_(std::move(name)), address_(std::move(listen)), command_(std::move(command)) {
  start();
}

Node::~Node() {
  if (!process_ || testing::Test::HasFailure() || std::uncaught_exceptions() > 0) return;
  EXPECT_NO_THROW(finish());
}

void Node::start() { address_ = process_.emplace(command_(address_)).ready(); }

void Node::kill() {
  process_->signal(SIGKILL);
  EXPECT_EQ(process_->wait(), 128 + SIGKILL) << process_->err();
  EXPECT_THAT(process_->err(), testing::Not(testing::HasSubstr("Sanitizer")));
  process_.reset();
}

void Node::freeze() const { process_->signal(SIGSTOP); }
void Node::thaw() const { process_->signal(SIGCONT); }

void Node::finish() {
  if (name_.starts_with("broker")) process_->signal(SIGTERM);
  EXPECT_EQ(process_->wait(), 0) << name_ << " wrote:\n" << process_->err();
  process_.reset();
}

void Node::await_link(const std::string& env) const {
  const std::string line = concat("link of ", quote(env), " opened");
  EXPECT_TRUE(eventually([&] { return process_->err().find(line) != std::string::npos; })) << process_->err();
}

double Node::megabytes() const { return to_megabytes(status("VmRSS:")); }
double Node::peak_megabytes() const { return to_megabytes(status("VmHWM:")); }

std::ptrdiff_t Node::descriptors() const {
  return std::ranges::distance(std::filesystem::directory_iterator(concat("/proc/", process_->id(), "/fd")));
}

std::string Node::status(std::string_view field) const {
  std::ifstream file(concat("/proc/", process_->id(), "/status"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(field)) return line.substr(field.size());
  }
  throw std::runtime_error(concat(name_, " has ended, and wrote:\n", process_->err()));
}

Cluster::Cluster() { options.name = "test"; }

Cluster::~Cluster() {
  env_.reset();
  while (!nodes_.empty()) nodes_.pop_back();  // Each says goodbye while those that it depends on are still there.
}

Node& Cluster::start_broker() {
  Node& broker = nodes_.emplace_back(
      concat("broker-", nodes_.size() + 1), own_address(),
      [](const std::string& listen) { return std::vector<std::string>{program("askbus-broker"), "--listen", listen}; });
  options.brokers.push_back(broker.address());
  return broker;
}

Node& Cluster::start_peer(const std::string& name, const std::string& advertise) {
  return nodes_.emplace_back(
      name, options.brokers.empty() || route == Route::introduced ? own_address() : "",
      [name, advertise, route = concat(static_cast<int>(route)), brokers = options.brokers](const std::string& listen) {
        std::vector<std::string> command{program("fault-peer"), name, listen, advertise, route};
        command.insert(command.end(), brokers.begin(), brokers.end());
        return command;
      });
}

RpcEnv& Cluster::env() { return env_ ? *env_ : env_.emplace(options); }

std::string Cluster::uri(const Node& peer, const std::string& endpoint) const {
  return Uri{peer.name(), is_shortcut(route) ? "" : peer.address(), "/user/" + endpoint}.to_string();
}

RpcEndpointRef Cluster::find(const Node& peer, const std::string& endpoint) {
  RpcEndpointRef ref = env().setup_endpoint_ref(uri(peer, endpoint));
  move_to(route, env(), peer.name());
  return ref;
}

void Cluster::check_peak_memory() const {
  for (const Node& node : nodes_) figure("peak memory of " + node.name(), node.peak_megabytes(), "MB", 200);
}

}  // namespace askbus::test::faults
