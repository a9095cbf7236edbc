#include "remote/session/interleaver.hpp"

#include <algorithm>
#include <ranges>

#include "ask/recipient.hpp"
#include "flow/window.hpp"
#include "names.hpp"

namespace askbus::detail {
namespace {

/// One is left for the frames that go ahead of the outbox.
constexpr std::size_t most_cutting = wire::max_unfinished - 1;

constexpr std::size_t most_patterns = 16;

/// Past so many flows, it gives the answer that is safe and does not look.
constexpr std::size_t most_to_search = 256;

bool is_large(const Batch& frame) { return frame.count == 1 && frame.size() >= wire::full_frame; }

}  // namespace

void Interleaver::add(Batch batch, std::uint64_t number) {
  if (frame_of_.empty() || frame_of_.begin()->first > last_with_pattern_) patterns_.clear();
  const auto frame = std::make_shared<const Batch>(std::move(batch));
  in_flight_.bytes += frame->size();
  in_flight_.count += frame->count;
  if (is_large(*frame)) ++large_;

  auto mark = frame->marks.begin();
  FlowId of_answers = last_of_all;
  Place place{};
  Flow* flow = nullptr;
  std::optional<wire::Kind> kind;
  wire::EnvelopeReader reader(frame->view());
  for (std::size_t index = 0; reader.next(); ++index) {
    for (; mark != frame->marks.end() && mark->envelope <= index; ++mark) of_answers = mark->flow;
    const bool is_like_the_last = std::exchange(kind, reader->kind) == reader->kind && reader->same_route &&
                                  reader->kind <= wire::Kind::ask && reader->type != poison_pill_type;
    if (!is_like_the_last) {
      const Place next = place_of(*reader, of_answers);
      if (flow == nullptr || next != place) flow = &start_run(place = next, {frame, reader}, number);
      if (reader->route.target_uid == 0 && is_pattern(reader->route.target)) last_with_pattern_ = last_serial_;
    }
    Run& run = flow->runs.back();
    ++run.count;
    flow->bytes += reader.current().size();
    if (reader->kind != wire::Kind::ask && reader->kind != wire::Kind::watch) continue;
    flow->lowest_ask = std::min(flow->lowest_ask, reader->id);
    flow->highest_ask = std::max(flow->highest_ask, reader->id);
  }
}

Interleaver::Place Interleaver::place_of(const wire::Envelope& envelope, FlowId of_answers) {
  if (names_its_flow(envelope)) return {of_answers, of_answers == last_of_all};
  const bool is_from_reader = envelope.kind == wire::Kind::credit || envelope.kind == wire::Kind::drop;
  if (envelope.kind == wire::Kind::dead_letter || is_from_reader) return {notices};
  if (envelope.kind == wire::Kind::cancel) return may_hold_ask(envelope.id) ? Place{last_of_all, true} : Place{notices};

  const std::string_view target = envelope.route.target;
  const bool has_pattern = envelope.route.target_uid == 0 && is_pattern(target);
  if (has_pattern && patterns_.size() < most_patterns) patterns_.emplace(target.substr(0, target.find_first_of("*?")));
  if (has_pattern && patterns_.size() == most_patterns) patterns_ = {""};

  // An endpoint's children end with it, and a drain is about all of the session's mail.
  const bool reaches_others = has_pattern || envelope.kind == wire::Kind::stop || envelope.type == poison_pill_type ||
                              envelope.type == drain_type;
  const auto may_mean_it = [target](const std::string& prefix) { return target.starts_with(prefix); };
  return {flow_to(target), reaches_others || std::ranges::any_of(patterns_, may_mean_it),
          envelope.kind <= wire::Kind::ask ? std::optional(envelope.route.sender_uid) : std::nullopt};
}

bool Interleaver::may_hold_ask(std::uint64_t id) const {
  return flows_.size() > most_to_search || std::ranges::any_of(std::views::values(flows_), [id](const Flow& flow) {
           return flow.lowest_ask <= id && id <= flow.highest_ask;
         });
}

Interleaver::Flow& Interleaver::start_run(const Place& place, Run run, std::uint64_t number) {
  run.serial = ++last_serial_;
  run.sender = place.sender;
  run.goes_last = place.goes_last;
  frame_of_.emplace_hint(frame_of_.end(), run.serial, number);
  if (run.sender) by_sender_.emplace(*run.sender, place.flow == publications, run.serial);
  const auto [entry, added] = flows_.try_emplace(place.flow);
  if (added) turns_.push_back(place.flow);
  entry->second.runs.push_back(std::move(run));
  return entry->second;
}

// A flow that has had its turn goes to the back, and one that cannot take it yet keeps its place.
std::optional<Batch> Interleaver::take(std::size_t size, bool may_cut) {
  Batch frame;
  auto turn = turns_.begin();
  for (std::size_t left = turns_.size(); left > 0; --left) {
    const auto mine = turn++;
    Flow& flow = flows_.at(*mine);
    const std::size_t next = flow.runs.front().first.current().size();
    const bool cuts = flow.cutter || (may_cut && next > size);
    if (!may_go(*mine, flow) || (cuts && !flow.cutter && cutting_ >= most_cutting)) continue;
    if (!frame.bytes.empty() && (cuts || frame.size() + next > size)) break;

    if (cuts) {
      frame = next_piece(*mine, flow, size);
    } else {
      fill(frame, *mine, flow, size);
    }
    if (flow.runs.empty()) {
      flows_.erase(*mine);
      turns_.erase(mine);
    } else {
      turns_.splice(turns_.end(), turns_, mine);
    }
    if (cuts || !frame.shared.empty()) break;
  }
  return frame.size() == 0 ? std::nullopt : std::optional(std::move(frame));
}

bool Interleaver::may_go(FlowId id, const Flow& flow) const {
  const Run& run = flow.runs.front();
  if (flow.held || (run.goes_last && frame_of_.begin()->first != run.serial)) return false;
  if (!run.sender) return true;
  const bool other_kind = id != publications;
  const auto oldest = by_sender_.lower_bound({*run.sender, other_kind, 0});
  return oldest == by_sender_.end() || *oldest > std::tuple(*run.sender, other_kind, run.serial);
}

// It takes one envelope at least.
void Interleaver::fill(Batch& frame, FlowId id, Flow& flow, std::size_t size) {
  std::uint64_t last_run = 0;
  do {
    const Run& run = flow.runs.front();
    // Nothing can follow what is shared, so a little is better copied.
    const std::size_t shareable = run.frame->shared.empty() ? 0 : run.first.current().size() + run.first.rest().size();
    if (!frame.shared.empty() || shareable >= Window::smallest / 2) {
      if (!frame.share(*run.frame, run.first)) return;
    } else {
      wire::Envelope envelope = *run.first;
      envelope.same_route = std::exchange(last_run, run.serial) == run.serial && envelope.same_route;
      frame.add(envelope, run.frame->importance);
    }
    step(id, flow, run.first.current().size());
  } while (!flow.runs.empty() && frame.size() + flow.runs.front().first.current().size() <= size && may_go(id, flow));
}

void Interleaver::start_cutting(Flow& flow) {
  const Run& run = flow.runs.front();
  std::shared_ptr<const Batch> whole = run.frame;
  if (whole->count > 1) {
    wire::Envelope envelope = *run.first;
    envelope.same_route = false;
    Batch alone;
    whole->shared.empty() ? alone.add(envelope, whole->importance) : void(alone.share(*whole, run.first));
    const std::size_t growth = alone.size() - run.first.current().size();
    flow.bytes += growth;
    in_flight_.bytes += growth;
    whole = std::make_shared<const Batch>(std::move(alone));
  }
  flow.cutter.emplace(std::move(whole), new_piece_id());
  ++cutting_;
}

Batch Interleaver::next_piece(FlowId id, Flow& flow, std::size_t size) {
  if (!flow.cutter) start_cutting(flow);
  const std::size_t before = flow.cutter->left();
  Batch piece = flow.cutter->next(size);
  if (flow.cutter->left() > 0) {
    count_out(flow, before - flow.cutter->left());
    return piece;
  }
  flow.cutter.reset();
  --cutting_;
  step(id, flow, before);
  return piece;
}

// The flow's first envelope has gone, of which `bytes` were still counted.
void Interleaver::step(FlowId id, Flow& flow, std::size_t bytes) {
  count_out(flow, bytes);
  in_flight_.count -= 1;
  Run& run = flow.runs.front();
  if (--run.count > 0) return void(run.first.next());
  if (is_large(*run.frame)) --large_;
  frame_of_.erase(run.serial);
  if (run.sender) by_sender_.erase({*run.sender, id == publications, run.serial});
  flow.runs.pop_front();
}

void Interleaver::count_out(Flow& flow, std::size_t bytes) {
  flow.bytes -= bytes;
  in_flight_.bytes -= bytes;
}

void Interleaver::hold(std::uint64_t id, bool holds) {
  for (Flow& flow : std::views::values(flows_)) {
    if (flow.cutter && flow.cutter->id() == id) flow.held = holds;
  }
}

std::optional<std::uint64_t> Interleaver::oldest_frame() const {
  return frame_of_.empty() ? std::nullopt : std::optional(frame_of_.begin()->second);
}

Importance Interleaver::importance() const {
  Importance importance = Importance::none;
  for (const Flow& flow : std::views::values(flows_)) {
    for (const Run& run : flow.runs) importance = std::max(importance, run.frame->importance);
    if (importance == Importance::mail) break;
  }
  return importance;
}

Congestion Interleaver::congestion(std::size_t threshold) const {
  Congestion found;
  if (flows_.size() > most_to_search) return found;
  for (const auto& [id, flow] : flows_) {
    (flow.bytes < threshold ? found.other_bytes : found.bytes) += flow.bytes;
    if (flow.bytes < threshold) continue;
    found.flows.push_back(id);
    found.largest = std::max(found.largest, flow.bytes);
  }
  std::ranges::sort(found.flows);
  return found;
}

std::vector<Batch> Interleaver::take_all() {
  std::map<std::uint64_t, Batch> by_serial;
  for (auto& [id, flow] : flows_) {
    in_flight_.bytes -= flow.bytes;
    for (Run& run : flow.runs) {
      in_flight_.count -= run.count;
      for (; run.count > 0; --run.count) {
        wire::Envelope envelope = *run.first;
        envelope.same_route = false;
        by_serial[run.serial].add(envelope);
        run.first.next();
      }
      run.frame = nullptr;
    }
  }
  flows_.clear();
  turns_.clear();
  frame_of_.clear();
  by_sender_.clear();
  cutting_ = large_ = 0;
  std::vector<Batch> batches;
  std::ranges::move(std::views::values(by_serial), std::back_inserter(batches));
  return batches;
}

}  // namespace askbus::detail
