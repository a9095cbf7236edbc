#include "planted_faults.hpp"

#include "wire/envelope.hpp"

namespace askbus::simulation {
namespace {

using Header = wire::SessionHeader;

/// A session frame, taken apart.
struct Parts {
  Header header;
  std::vector<wire::Envelope> envelopes = {};
  bool resent = false;
  bool dropped = false;
};

/// Has `change` work on each session frame, as it leaves the env that wrote it.
Tamper at_the_source(std::function<void(Parts&)> change) {
  using Key = std::array<std::uint64_t, 3>;
  return [change = std::move(change), sent = std::set<Key>()](const Machine& from, std::string& bytes) mutable {
    const wire::Frame frame = wire::decode_frame(bytes);
    const auto* header = frame.as<Header>();
    if (header == nullptr || header->from != from.name) return;
    Parts parts{.header = *header};
    for (wire::EnvelopeReader reader(frame.payload); reader.next();)
      parts.envelopes.emplace_back(*reader).same_route = false;
    parts.resent =
        !frame.payload.empty() && !sent.insert({header->from_incarnation, header->token, header->sequence}).second;
    change(parts);
    wire::Buffer whole = wire::encode_frame(parts.header);
    for (const wire::Envelope& envelope : parts.envelopes) wire::write_envelope(whole, envelope);
    bytes = parts.dropped ? "" : whole.view();
  };
}

/// Readers pass over the envelopes of that kind.
void blank_out(Parts& frame, wire::Kind kind) {
  for (wire::Envelope& envelope : frame.envelopes) {
    if (envelope.kind == kind) envelope.kind = wire::Kind{255};
  }
}

void never_resend(Parts& frame) { frame.dropped = frame.resent; }

void run_resent_frames_again(Parts& frame) {
  if (frame.resent) std::ranges::copy(std::vector(frame.envelopes), std::back_inserter(frame.envelopes));
}

void resend_backwards(Parts& frame) {
  if (frame.resent) std::ranges::reverse(frame.envelopes);
}

void acknowledge_resent_sends_unread(Parts& frame) {
  if (frame.resent) blank_out(frame, wire::Kind::send);
}

void forget_resent_replies(Parts& frame) {
  if (frame.resent) blank_out(frame, wire::Kind::reply);
}

void keep_quiet_about_refusals(Parts& frame) { blank_out(frame, wire::Kind::dead_letter); }
void never_pause(Parts& frame) { blank_out(frame, wire::Kind::pause); }
void never_resume(Parts& frame) { blank_out(frame, wire::Kind::resume); }

void give_up_on_a_gap(Parts& frame) {
  if (frame.header.has(Header::gap)) frame.header.flags = Header::reset;
}

void deny_having_run_what_is_resent(Parts& frame) {
  static const wire::Buffer failure = wire::encode_failure({ErrorCode::unhandled, "it was not run", false});
  for (wire::Envelope& envelope : frame.envelopes) {
    if (!frame.resent || envelope.kind != wire::Kind::reply) continue;
    envelope.kind = wire::Kind::error;
    envelope.body = failure.view();
  }
}

}  // namespace

std::vector<PlantedFault> planted_faults() {
  using enum Promise;
  using enum Weather;
  return {
      {"FramesAreNeverResent", bounded, one_outcome, at_the_source(never_resend)},
      {"ResentFramesRunAgain", bounded, one_outcome, at_the_source(run_resent_frames_again)},
      {"ResentRepliesAreForgotten", bounded, one_outcome, at_the_source(forget_resent_replies)},
      {"AnAskThatRanIsSaidNotToHave", wild, one_outcome, at_the_source(deny_having_run_what_is_resent)},
      {"ResendingReversesTheOrder", bounded, once_and_in_order, at_the_source(resend_backwards)},
      {"AGapEndsTheSession", bounded, once_and_in_order, at_the_source(give_up_on_a_gap)},
      {"ResentSendsAreAcknowledgedUnread", wild, no_silent_loss, at_the_source(acknowledge_resent_sends_unread)},
      {"RefusalsAreNotReported", bounded, no_silent_loss, at_the_source(keep_quiet_about_refusals)},
      {"AFullInboxPausesNobody", bounded, backpressure, at_the_source(never_pause)},
      {"APauseNeverEnds", bounded, liveness, at_the_source(never_resume)},
  };
}

}  // namespace askbus::simulation
