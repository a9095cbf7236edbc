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

void forget_the_numbers_of_publications(Parts& frame) {
  for (wire::Envelope& envelope : frame.envelopes) {
    if (envelope.route.target.starts_with("/topics/")) envelope.id = 0;
  }
}

void never_send_missed(Parts& frame) {
  for (wire::Envelope& envelope : frame.envelopes) {
    if (envelope.type == Missed::askbus_type_name()) envelope.kind = wire::Kind{255};
  }
}

void count_what_may_have_arrived_as_missed(Parts& frame) {
  for (wire::Envelope& envelope : frame.envelopes) {
    if (envelope.type == Missed::askbus_type_name()) envelope.id = 0;
  }
}

void refuse_without_the_message(Parts& frame) {
  for (wire::Envelope& envelope : frame.envelopes) envelope.returned = {};
}

void send_to_members_with_no_receipt(Parts& frame) {
  for (wire::Envelope& envelope : frame.envelopes) {
    if (envelope.kind == wire::Kind::send && envelope.route.target_uid != 0) envelope.id = 0;
  }
}

void lose_resent_items(Parts& frame) {
  if (frame.resent) blank_out(frame, wire::Kind::item);
}

void give_no_credit(Parts& frame) { blank_out(frame, wire::Kind::credit); }
void keep_quiet_about_drops(Parts& frame) { blank_out(frame, wire::Kind::drop); }

void forget_the_pieces(Parts& frame) { frame.header.features &= ~std::uint64_t{wire::pieces}; }

void lose_resent_pieces(Parts& frame) {
  if (frame.resent) blank_out(frame, wire::Kind::piece);
}

/// Has `change` work on the header of each frame of that kind, on any link.
template <class Kind>
Tamper on_each(std::function<void(Kind&)> change) {
  return [change = std::move(change)](const Machine& /*from*/, std::string& bytes) {
    wire::Frame frame = wire::decode_frame(bytes);
    Kind* const header = std::get_if<Kind>(&frame.header);
    if (header == nullptr) return;
    change(*header);
    bytes = std::string(wire::encode_frame(frame.header, frame.payload).view());
  };
}

/// It would learn from the term that its broker gives it, or from a publisher that sees the age of its join.
void hide_that_a_subscriber_was_away(const Machine& from, std::string& bytes) {
  on_each<wire::Settled>([](auto& it) { it.term = 0; })(from, bytes);
  on_each<wire::Join>([](auto& it) { it.age_ms = 0; })(from, bytes);
}

/// As a broker would that answered before all members were back.
void leave_a_member_out(const Machine& /*from*/, std::string& bytes) {
  const wire::Frame frame = wire::decode_frame(bytes);
  if (frame.as<wire::Members>() == nullptr) return;
  wire::Buffer list = wire::encode_frame(frame.header);
  for (const wire::Member& member : wire::read_members(frame.payload)) {
    if (member.env != "bob" || member.join.kind != wire::GroupKind::service) wire::write_member(list, member);
  }
  bytes = list.view();
}

}  // namespace

std::vector<PlantedFault> planted_faults() {
  using enum Promise;
  using enum Weather;
  using enum Traffic;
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
      {"ARefusalLacksItsMessage", bounded, no_silent_loss, at_the_source(refuse_without_the_message)},

      {"LargeMessagesGoWhole", calm, holds_nobody_up, at_the_source(forget_the_pieces), heavy},
      {"ResentPiecesAreLost", bounded, once_and_in_order, at_the_source(lose_resent_pieces), heavy},

      {"ResentItemsAreLost", bounded, whole_streams, at_the_source(lose_resent_items), streams},
      {"AReaderGivesNoCredit", bounded, streams_end, at_the_source(give_no_credit), streams},
      {"AProducerIsNotToldOfADrop", bounded, streams_end, at_the_source(keep_quiet_about_drops), streams},
      {"PublicationsHaveNoNumbers", cut_off, publications_once, at_the_source(forget_the_numbers_of_publications),
       groups},
      {"NoMissedIsSent", wild, arrives_or_missed, at_the_source(never_send_missed), groups},
      {"WhatArrivedIsCountedAsMissed", wild, exact_counts, at_the_source(count_what_may_have_arrived_as_missed),
       groups},
      {"ALateSubscriberIsNotWarned", wild, arrives_or_missed, hide_that_a_subscriber_was_away, groups},
      {"ASubscriberIsNotSentPublicationsAgain", cut_off, nothing_missed,
       on_each<wire::Join>([](auto& it) { it.features = 0; }), groups},
      {"AJoinWaitsForAFrozenFollower", one_bad_env, holds_nobody_up,
       on_each<wire::Follow>([](auto& it) { it.lease_ms = 0; }), groups},
      {"ASendToAMemberThatLeavesIsLost", bounded, service_loses_nothing, at_the_source(send_to_members_with_no_receipt),
       groups},
      {"MembersHaveNoAge", bounded, one_list, on_each<wire::Join>([](auto& it) { it.joined_us = 0; }), groups},
      {"AListLacksAMember", bounded, one_owner, leave_a_member_out, groups},
  };
}

}  // namespace askbus::simulation
