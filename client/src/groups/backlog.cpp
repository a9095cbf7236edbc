#include "groups/backlog.hpp"

namespace askbus::detail {
namespace {

bool is_kept(const Backlog::Entry& entry) { return entry.publication || entry.burst; }

void hold(PublisherState& state, const Publication& publication) {
  if (publication.backlogs++ == 0) state.backlog_bytes += publication.size();
}

void release(PublisherState& state, const Publication& publication) {
  if (--publication.backlogs == 0) state.backlog_bytes -= publication.size();
}

}  // namespace

void Backlog::add(std::shared_ptr<const Publication> publication) {
  queue_missed();
  keep(*publication);
  entries_.push_back({.number = publication->number, .publication = std::move(publication)});
}

void Backlog::add_sent(const std::shared_ptr<const Burst>& burst) {
  entries_.push_back({.number = burst->publications.back()->number, .burst = burst});
  last_sent_ = entries_.back().number;
  ++sent_;
  bytes_ += burst->bytes;
  more_in_bursts_ += burst->publications.size() - 1;
  if (burst->backlogs++ > 0) return;
  for (const auto& each : burst->publications) hold(state_, *each);
}

bool Backlog::insert(std::shared_ptr<const Publication> publication) {
  if (publication->number <= last_sent_) return false;
  keep(*publication);
  earlier_.push_back({.number = publication->number, .publication = std::move(publication)});
  return true;
}

void Backlog::add_missed(const std::shared_ptr<const Publication>& publication, const Error* why) {
  count(missed_, {.number = publication->number, .topic = publication->topic, .count = 1});
  if (why != nullptr) drop(publication, *why);
}

void Backlog::add_unknown(TopicState& topic) {
  queue_missed();
  entries_.push_back({.number = ++state_.last_number, .topic = topic.share()});
}

void Backlog::shed(std::size_t bytes, const std::function<bool(const Publication&)>& expendable) {
  sort_in_earlier();
  const auto first = std::ranges::upper_bound(entries_, std::max(last_sent_, last_in_doubt_), {}, &Entry::number);
  std::vector<Entry> rest;
  Counts summed;
  for (Entry& entry : std::ranges::subrange(first, entries_.end())) {
    if (is_kept(entry) && unsent_bytes_ > bytes && expendable(*entry.publication)) {
      unsent_bytes_ -= entry.publication->size();
      let_go(*entry.publication);
      count(summed, {.number = entry.number, .topic = entry.publication->topic, .count = 1});
    } else {
      is_kept(entry) ? rest.push_back(std::move(entry)) : count(summed, entry);
    }
  }
  entries_.erase(first, entries_.end());
  std::ranges::merge(rest, in_order(std::move(summed)), std::back_inserter(entries_), {}, &Entry::number,
                     &Entry::number);
  release_gates();
}

const Backlog::Entry* Backlog::next() {
  sort_in_earlier();
  if (!has_unsent()) queue_missed();
  return has_unsent() ? &entries_[sent_] : nullptr;
}

void Backlog::mark_sent() {
  const Entry& entry = entries_[sent_++];
  last_sent_ = std::max(last_sent_, entry.number);
  if (is_kept(entry)) unsent_bytes_ -= entry.publication->size();
}

void Backlog::accept(std::uint64_t number) {
  for (; sent_ > 0 && entries_.front().number <= number; --sent_) {
    if (entries_.front().publication) let_go(*entries_.front().publication);
    if (entries_.front().burst) let_go(*entries_.front().burst);
    entries_.pop_front();
  }
  last_accepted_ = std::max(last_accepted_, number);
  if (number >= last_in_doubt_) in_doubt_since_ = never;
  release_gates();
}

// Later ones may have gone, so its count needs a new number.
void Backlog::refuse(std::uint64_t number, const Error& why) {
  split_bursts();
  const auto entry = std::ranges::lower_bound(entries_, number, {}, &Entry::number);
  if (entry == entries_.end() || entry->number != number || !is_kept(*entry)) return;
  count(missed_, {.number = ++state_.last_number, .topic = entry->publication->topic, .count = 1});
  drop(entry->publication, why);
  let_go(*entry->publication);
  entries_.erase(entry);
  --sent_;
  release_gates();
}

void Backlog::rewind(std::uint64_t last_that_may_have_run, TimePoint now) {
  split_bursts();
  sent_ = 0;
  unsent_bytes_ = bytes_;
  last_in_doubt_ = std::max(last_in_doubt_, last_that_may_have_run);
  if (entries_.empty() || entries_.front().number > last_in_doubt_) return;
  in_doubt_since_ = std::min(in_doubt_since_, is_kept(entries_.front()) ? entries_.front().publication->time : now);
}

void Backlog::expire(TimePoint time, bool in_doubt_too, const Error& why) {
  sort_in_earlier();
  const auto lasts = [&](const Entry& entry) {
    return is_kept(entry) && entry.publication->time > time && (!in_doubt_too || entry.number > last_in_doubt_);
  };
  const auto end = std::ranges::find_if(entries_, lasts);
  if (std::none_of(entries_.begin(), end, is_kept)) return;

  std::vector<Entry> counts;
  Counts summed;
  for (Entry& entry : std::ranges::subrange(entries_.begin(), end)) {
    const bool in_doubt = entry.number <= last_in_doubt_;
    if (const auto publication = std::exchange(entry.publication, nullptr)) {
      drop(publication, why.reworded(why.what(), in_doubt));
      let_go(*publication);
      entry = {.number = entry.number, .topic = publication->topic, .count = 1};
    }
    in_doubt ? counts.push_back(std::move(entry)) : count(summed, entry);
  }
  std::ranges::move(in_order(std::move(summed)), std::back_inserter(counts));
  entries_.erase(entries_.begin(), end);
  entries_.insert(entries_.begin(), counts.begin(), counts.end());
  unsent_bytes_ = bytes_;
  release_gates();
}

void Backlog::forget_doubts(TimePoint if_older_than) {
  if (in_doubt_since_ > if_older_than) return;
  in_doubt_since_ = never;
  for (Entry& entry : entries_) {
    if (entry.number <= last_in_doubt_) entry.count = 0;
  }
}

std::vector<Gap> Backlog::take_gaps() {
  split_bursts();
  sort_in_earlier();
  queue_missed();
  Counts summed;
  for (Entry& entry : std::exchange(entries_, {})) {
    if (is_kept(entry)) let_go(*entry.publication);
    if (entry.number <= last_in_doubt_) entry.count = 0;
    if (!is_kept(entry)) count(summed, entry);
  }
  sent_ = unsent_bytes_ = 0;
  release_gates();
  std::vector<Gap> gaps;
  for (const Entry& entry : in_order(std::move(summed)))
    gaps.push_back({env_, entry.topic->view.request().name, entry.count, entry.number});
  return gaps;
}

void Backlog::hold_until_delivered(Gate::Holder gate) {
  sort_in_earlier();
  if (bytes_ > 0) gates_.emplace_back(entries_.back().number, std::move(gate));
}

void Backlog::count(Counts& counts, const Entry& entry) {
  const auto [place, is_new] = counts.try_emplace(entry.topic.get(), entry);
  if (is_new) return;
  Entry& sum = place->second;
  sum.number = std::max(sum.number, entry.number);
  sum.count = sum.count == 0 || entry.count == 0 ? 0 : sum.count + entry.count;
}

std::vector<Backlog::Entry> Backlog::in_order(Counts counts) {
  std::vector<Entry> entries;
  for (auto& [topic, entry] : counts) entries.push_back(std::move(entry));
  std::ranges::sort(entries, {}, &Entry::number);
  return entries;
}

void Backlog::sort_in_earlier() {
  if (earlier_.empty()) return;
  queue_missed();
  std::ranges::move(std::exchange(earlier_, {}), std::back_inserter(entries_));
  std::ranges::stable_sort(entries_, {}, &Entry::number);
  std::optional<std::uint64_t> last;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (std::exchange(last, entry.number) != entry.number) return false;
    unsent_bytes_ -= entry.publication->size();
    let_go(*entry.publication);
    return true;
  });
}

void Backlog::queue_missed() {
  if (!missed_.empty()) std::ranges::move(in_order(std::exchange(missed_, {})), std::back_inserter(entries_));
}

void Backlog::keep(const Publication& publication) {
  bytes_ += publication.size();
  unsent_bytes_ += publication.size();
  hold(state_, publication);
}

void Backlog::let_go(const Publication& publication) {
  bytes_ -= publication.size();
  release(state_, publication);
}

void Backlog::let_go(const Burst& burst) {
  bytes_ -= burst.bytes;
  more_in_bursts_ -= burst.publications.size() - 1;
  if (--burst.backlogs > 0) return;
  for (const auto& each : burst.publications) release(state_, *each);
}

// Before anything is done with single publications that have been sent.
void Backlog::split_bursts() {
  if (std::ranges::none_of(entries_, [](const Entry& entry) { return entry.burst != nullptr; })) return;
  decltype(entries_) split;
  for (Entry& entry : entries_) {
    if (!entry.burst) {
      split.push_back(std::move(entry));
      continue;
    }
    for (const auto& each : entry.burst->publications) {
      if (each->number <= last_accepted_) continue;
      split.push_back({.number = each->number, .publication = each});
      bytes_ += each->size();
      hold(state_, *each);
    }
    let_go(*entry.burst);
  }
  sent_ += split.size() - entries_.size();
  entries_ = std::move(split);
}

void Backlog::drop(const std::shared_ptr<const Publication>& publication, const Error& why) {
  std::string uri = Uri{env_.name, env_.address, publication->topic->path}.to_string();
  state_.put_off([&runtime = state_.runtime, uri = std::move(uri), publication, why] {
    runtime.dead_letters().publish(uri, publication->post.payload(), why);
  });
}

// Behind the dead letters, which a flush must count.
void Backlog::release_gates() {
  if (gates_.empty()) return;
  sort_in_earlier();
  const auto first = std::ranges::find_if(entries_, is_kept);
  for (; !gates_.empty() && (first == entries_.end() || gates_.front().first < first->number); gates_.pop_front())
    state_.put_off([gate = std::move(gates_.front().second)] {});
}

}  // namespace askbus::detail
