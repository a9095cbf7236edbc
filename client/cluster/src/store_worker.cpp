#include "store_worker.hpp"

#include "exec/this_thread.hpp"
#include "thread.hpp"

namespace askbus::cluster {

StoreWorker::StoreWorker(Job job, std::unique_ptr<Store> store, Log log, std::function<void()> on_lease_ended)
    : job_(job),
      store_(std::move(store)),
      log_(std::move(log)),
      on_lease_ended_(std::move(on_lease_ended)),
      thread_(start_thread([this](const std::stop_token& stop) { run(stop); })) {}

void StoreWorker::add(std::shared_ptr<Activation> activation) {
  std::unique_lock lock(mutex_);
  if (has_stopped_) return;
  queue_.push_back(std::move(activation));
  const bool is_first = queue_.size() == 1;
  lock.unlock();
  if (is_first) changed_.notify_one();
}

void StoreWorker::stop() {
  thread_ = {};
  store_ = nullptr;
  std::deque<std::shared_ptr<Activation>> left;  // Outlives the lock.
  const std::scoped_lock lock(mutex_);
  has_stopped_ = true;
  left.swap(queue_);
}

void StoreWorker::run(const std::stop_token& stop) {
  detail::this_thread() = {.may_block = false, .runs_user_code = false};
  for (Batch batch;; batch.clear()) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    // A commit depends on one lease.
    for (const Lease* const lease = queue_.front()->lease.get();
         !queue_.empty() && queue_.front()->lease.get() == lease && batch.size() < store_->most_rows();
         queue_.pop_front())
      batch.push_back(std::move(queue_.front()));
    lock.unlock();
    job_ == Job::load ? load(batch, stop) : commit(batch, stop);
  }
}

void StoreWorker::load(const Batch& batch, const std::stop_token& stop) {
  std::vector<Store::Row> rows;
  for (const auto& each : batch) rows.push_back({each->home->service, each->key});
  // Their sizes are not known, and many large ones may take too long. So a failure halves the number.
  std::size_t done = 0;
  std::size_t most = rows.size();
  persist(batch, stop, [&] {
    while (done < rows.size()) {
      const std::size_t count = std::min(most, rows.size() - done);
      most = (count + 1) / 2;
      for (auto& state : store_->load(std::span(rows).subspan(done, count))) batch.at(done++)->loaded(std::move(state));
      most = count;
    }
  });
}

void StoreWorker::commit(const Batch& batch, const std::stop_token& stop) {
  Batch part;
  std::deque<Activation::Change> changes;
  std::vector<Store::Row> rows;
  std::size_t bytes = 0;
  const auto commit_part = [&] {
    persist(part, stop, [&] {
      if (!store_->commit(part.front()->lease->id, rows)) {
        part.front()->lease->end();
        return on_lease_ended_();
      }
      for (std::size_t index = 0; index < part.size(); ++index) part[index]->committed(changes[index].version);
    });
    part.clear();
    changes.clear();
    rows.clear();
    bytes = 0;
  };
  for (const auto& each : batch) {
    std::optional<Activation::Change> change = each->take_change();
    if (!change) continue;
    if (bytes + change->state.size() > max_state_size) commit_part();
    bytes += change->state.size();
    part.push_back(each);
    rows.push_back({each->home->service, each->key, changes.emplace_back(std::move(*change)).state});
  }
  commit_part();
}

void StoreWorker::persist(const Batch& batch, const std::stop_token& stop, const std::function<void()>& attempt) {
  constexpr Duration pause = std::chrono::milliseconds(50);
  constexpr Duration between_lines = std::chrono::seconds(10);
  // An attempt that was not refused outright may yet take effect, and only one that succeeds rules that out.
  for (bool is_first = true; !std::ranges::all_of(batch, &Activation::has_failed) && !stop.stop_requested();
       is_first = false) {
    try {
      return attempt();
    } catch (const Error& why) {
      if (const TimePoint now = std::chrono::steady_clock::now(); now >= logged_at_ + between_lines) {
        logged_at_ = now;
        log_.warning("entities' state cannot be ", job_ == Job::load ? "loaded: " : "stored: ", why.what());
      }
      if (is_first && why.code() == ErrorCode::overloaded) {
        for (const auto& each : batch) each->fail(why);
        return;
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace askbus::cluster
