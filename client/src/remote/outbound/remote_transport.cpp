#include "remote/outbound/remote_transport.hpp"

#include "remote/outbound/peer_channel.hpp"

namespace askbus::detail {

std::shared_ptr<Peer> RemoteTransport::peer(std::string_view name, std::uint64_t incarnation) {
  const std::scoped_lock lock(mutex_);
  return find_or_make(peers_, concat(name, "#", incarnation), [&] {
    return std::make_shared<Peer>(runtime_, commands_, queue(name), shared_, std::string(name), incarnation);
  });
}

std::shared_ptr<Recipient> RemoteTransport::bind(const EnvId& env, std::string path, std::uint64_t uid) {
  Destination destination{.peer = peer(env.name, env.incarnation)};
  destination.peer->learn_address(env.address);
  return std::make_shared<RemoteRecipient>(runtime_, std::move(destination), env, std::move(path), uid);
}

std::shared_ptr<Recipient> RemoteTransport::select(const Uri& uri) {
  const EnvId env{.name = uri.env, .address = uri.address};
  const std::scoped_lock lock(mutex_);
  Destination destination{.unresolved = find_or_make(unresolved_, concat(env.name, "@", env.address), [&] {
                            return std::make_shared<UnresolvedEnv>(env, queue(env.name));
                          })};
  return std::make_shared<RemoteRecipient>(runtime_, std::move(destination), env, uri.path, 0);
}

std::shared_ptr<Channel> RemoteTransport::open_channel(const EnvId& env, std::weak_ptr<Channel::Listener> listener) {
  return std::make_shared<PeerChannel>(peer(env.name, env.incarnation), std::move(listener));
}

std::vector<Inspection::Flow> RemoteTransport::flows() {
  std::vector<Inspection::Flow> found;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, weak] : queues_) {
    const std::shared_ptr<ResolveQueue> queue = weak.lock();
    if (queue && !name.empty() && queue->messages.get() + queue->failures > 0)
      found.push_back({.env = name, .messages = queue->messages.get(), .failures = queue->failures});
  }
  return found;
}

bool RemoteTransport::execute(std::function<void(TimePoint now)> command) {
  return commands_->add_and_wake(&CommandQueue::Requests::commands, std::move(command));
}

void RemoteTransport::flush(std::shared_ptr<Pending> done) {
  if (!commands_->add_and_wake(&CommandQueue::Requests::flushes, done)) done->reply({});
}

void RemoteTransport::close(TimePoint deadline, std::shared_ptr<Pending> done) {
  if (!commands_->add_and_wake(&CommandQueue::Requests::closes, CommandQueue::Close{deadline, done})) done->reply({});
}

std::shared_ptr<ResolveQueue> RemoteTransport::queue(std::string_view name) {
  return find_or_make(queues_, std::string(name),
                      [this] { return std::make_shared<ResolveQueue>(runtime_, commands_); });
}

}  // namespace askbus::detail
