#pragma once

#include "remote/publication_intake.hpp"
#include "remote/return_path.hpp"
#include "remote/throttle.hpp"

namespace askbus::remote {

/// Takes the envelopes of one session to where they belong: inboxes, pending asks, pauses. It decodes no body of a
/// user's and runs no user code. It belongs to the poll loop.
class Intake {
 public:
  /// `say` sends an envelope ahead of the outbox, so that it gets there before the acknowledgement does.
  Intake(const std::shared_ptr<Peer>& peer, EnvId env, std::string_view principal, PublisherLog& publishers,
         const Throttle::Say& say);
  ~Intake() { return_path_->withdraw(std::nullopt, true); }
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;

  /// Throws bad_message if the envelopes are malformed.
  void take(std::string_view envelopes, TimePoint now);

  /// What has been sent bounds the work that the peer can cause by reporting dead letters.
  void count_sent(std::size_t envelopes);

  Throttle& throttle() { return throttle_; }
  [[nodiscard]] const EnvId& env() const { return env_; }
  [[nodiscard]] std::string_view principal() const { return origin_ ? origin_->principal : std::string_view(); }

 private:
  /// Messages of one kind, with the same route and trace header, next to each other in a frame.
  struct Run {
    wire::Envelope first;
    std::string_view bytes;
    std::uint32_t count = 0;
    Askers askers = {};
  };

  using Cells = std::vector<std::shared_ptr<detail::Cell>>;

  [[nodiscard]] bool continues(const Run& run, const wire::Envelope& envelope) const;
  void deliver(Run& run);
  void fan_out(const Run& run, const SharedBytes& bytes);
  std::optional<Error> refusal_of(const Run& run);
  void refuse(const Run& run, detail::Mail& mail, const Error& why);
  [[nodiscard]] bool is_within_share() const;
  std::unique_ptr<detail::Mail> make_mail(const Run& run, const SharedBytes& bytes, Askers askers = {});
  const Cells& targets_of(const wire::Route& route);

  void take_other(const wire::Envelope& envelope, TimePoint now);
  void take_answer(const wire::Envelope& envelope);
  void take_dead_letter(const wire::Envelope& envelope);
  void take_signal(const wire::Envelope& envelope, TimePoint now);
  [[nodiscard]] std::optional<Error> too_large(const wire::Envelope& envelope) const;

  std::shared_ptr<Peer> peer_;
  detail::Runtime& runtime_;
  EnvId env_;
  std::shared_ptr<const detail::Origin> origin_;  // Null without keys.
  Throttle::Say say_;
  std::shared_ptr<ReturnPath> return_path_;
  Throttle throttle_;
  PublicationIntake publications_;
  Cells targets_;
  std::uint64_t plausible_letters_ = 0;
  std::shared_ptr<detail::Recipient> sender_;
};

}  // namespace askbus::remote
