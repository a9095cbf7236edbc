#include "remote/peers.hpp"

#include "remote/peer_channel.hpp"
#include "remote/remote_recipient.hpp"
#include "runtime/runtime.hpp"
#include "text.hpp"

namespace askbus::remote {

std::shared_ptr<Peer> Peers::peer(std::string_view name, std::uint64_t incarnation) {
  const std::scoped_lock lock(mutex_);
  return peers_.find_or_make(concat(name, "#", incarnation), [&] {
    return std::make_shared<Peer>(runtime_, doorbell_, line(name), std::string(name), incarnation);
  });
}

std::shared_ptr<detail::Recipient> Peers::bind(const EnvId& env, std::string path, std::uint64_t uid) {
  Destination destination{.peer = peer(env.name, env.incarnation)};
  destination.peer->learn_address(env.address);
  return std::make_shared<RemoteRecipient>(runtime_, std::move(destination), env, std::move(path), uid);
}

std::shared_ptr<detail::Recipient> Peers::select(const Uri& uri) {
  const EnvId env{.name = uri.env, .address = uri.address};
  const std::scoped_lock lock(mutex_);
  Destination destination{.alias = aliases_.find_or_make(concat(env.name, "@", env.address),
                                                         [&] { return std::make_shared<Alias>(env, line(env.name)); })};
  return std::make_shared<RemoteRecipient>(runtime_, std::move(destination), env, uri.path, 0);
}

std::shared_ptr<detail::Channel> Peers::open_channel(const EnvId& env,
                                                     std::weak_ptr<detail::Channel::Listener> listener) {
  return std::make_shared<PeerChannel>(peer(env.name, env.incarnation), std::move(listener));
}

void Peers::enlist(const std::shared_ptr<detail::Listing>& listing) {
  const Doorbell::Announcement announcement{listing->request().id, listing};
  doorbell_->add(&Doorbell::Requests::announcements, announcement) ? doorbell_->ring()
                                                                   : listing->settled(runtime_->shutdown_error());
}

void Peers::withdraw(std::uint64_t listing) {
  if (doorbell_->add(&Doorbell::Requests::announcements, Doorbell::Announcement{listing, {}})) doorbell_->ring();
}

void Peers::sync() {
  if (doorbell_->add(&Doorbell::Requests::syncs, std::monostate())) doorbell_->ring();
}

void Peers::report(detail::Gap gap) {
  if (doorbell_->add(&Doorbell::Requests::gaps, std::move(gap))) doorbell_->ring();
}

void Peers::flush(std::shared_ptr<Pending> done) {
  doorbell_->add(&Doorbell::Requests::flushes, done) ? doorbell_->ring() : done->reply({});
}

void Peers::close(TimePoint deadline, std::shared_ptr<Pending> done) {
  doorbell_->add(&Doorbell::Requests::closes, Doorbell::Close{deadline, done}) ? doorbell_->ring() : done->reply({});
}

std::shared_ptr<Line> Peers::line(std::string_view name) {
  return lines_.find_or_make(std::string(name), [this] { return std::make_shared<Line>(runtime_, doorbell_); });
}

}  // namespace askbus::remote
