#include "activation.hpp"

#include "ask/current_turn.hpp"
#include "ask/exceptions.hpp"
#include "exec/this_thread.hpp"

namespace askbus::cluster {
namespace {

using detail::current_turn;

class EntityFactory final : public detail::Factory {
 public:
  explicit EntityFactory(Activation& activation) : activation_(activation) {}

  [[nodiscard]] const detail::EndpointClass& endpoint_class() const override { return shared().endpoint_class(); }
  [[nodiscard]] bool can_rebuild() const override { return true; }
  std::unique_ptr<RpcEndpoint> build() override {
    const detail::Scoped scope(Activation::being_built(), &activation_);
    return shared().build();
  }

 private:
  [[nodiscard]] detail::Factory& shared() const { return *activation_.home->recipe.factory; }

  Activation& activation_;  // Its cell keeps that.
};

Error as_unstored(const Error& why) {
  return why.reworded(concat("what its entity has done may not have been stored: ", why.what()), true);
}

}  // namespace

Activation*& Activation::being_built() {
  thread_local constinit Activation* activation = nullptr;
  return activation;
}

std::unique_ptr<detail::Factory> Activation::make_factory() { return std::make_unique<EntityFactory>(*this); }

void Activation::attach(const std::shared_ptr<detail::ActorCell>& cell) {
  cell_ = cell;
  own_cell_ = cell.get();
  cell->observer = this;
}

void Activation::resume() {
  std::unique_lock lock(mutex_);
  move_on(lock);
}

void Activation::fail(const Error& why) {
  std::unique_lock lock(mutex_);
  if (failure_) return;
  failure_ = why;
  const std::shared_ptr<detail::Cell> cell = cell_;
  lock.unlock();
  // First, so that no more mail comes in, and later mail cannot be turned away ahead of it.
  if (cell) cell->inbox.mark_ending();
  lock.lock();
  has_failed_ = true;
  move_on(lock);
  if (cell) cell->control([](detail::Cell&) {});
}

void Activation::loaded(std::optional<std::string> state) {
  std::unique_lock lock(mutex_);
  stored_state_ = std::move(state);
  is_loaded_ = true;
  move_on(lock);
}

std::optional<Activation::Change> Activation::take_change() {
  const std::scoped_lock lock(mutex_);
  return has_failed_ ? std::nullopt : std::exchange(change_, std::nullopt);
}

void Activation::committed(std::uint64_t version) {
  std::unique_lock lock(mutex_);
  stored_version_ = version;
  move_on(lock);
}

// The first call is the cell's start, which waits for the state.
void Activation::execute(std::shared_ptr<detail::Runnable> /*work*/) {
  if (is_loaded_ || has_failed_) home->pool->execute(shared_from_this());
}

bool Activation::run() {
  if (state_) __builtin_prefetch(state_->object());
  if (!has_failed_ && !is_proven()) {
    std::unique_lock lock(mutex_);
    is_parked_ = true;
    move_on(lock);
    return false;
  }
  if (!state_ && !has_failed_) open_state();
  // With no state it has failed, even if the thread that says so is not through yet.
  if ((has_failed_ || !state_) && !std::exchange(has_stopped_cell_, true)) stop_cell(*failure_);
  return cell_->run();
}

void Activation::open_state() {
  try {
    std::unique_lock lock(mutex_);
    const std::optional<std::string> stored = std::exchange(stored_state_, std::nullopt);
    lock.unlock();
    state_.emplace(home->recipe, stored, cell_->runtime());
  } catch (...) {
    const Error why(ErrorCode::bad_message,
                    concat("its stored state does not fit: ", detail::what(std::current_exception())));
    cell_->runtime().log().error(cell_->path(), ": ", why.what());
    fail(why);
  }
}

// Its mail is closed here, as a stop would give another reason.
void Activation::stop_cell(const Error& why) {
  const detail::Scoped in_turn(current_turn(), {.sender = cell_.get()});
  cell_->life.close_mail_with(why);
  cell_->life.stop(why.what());
}

bool Activation::after_step() {
  if (!std::exchange(is_checkpointed_, false) || cell_->life.phase() != detail::Lifecycle::Phase::running) {
    const std::optional<Error> refusal = checkpoint();
    // A handler that has yet to answer would report success for what has just been undone.
    const bool owes_answers = cell_->activity.suspended_handlers > 0 || cell_->activity.open_responders > 0;
    if (refusal && owes_answers) fail(refusal->reworded(refusal->what(), false));
  }
  // Once it has been stopped for a failure, its interrupted handlers must run to their end.
  if (cell_->life.phase() != detail::Lifecycle::Phase::ended) return has_failed_ ? has_stopped_cell_ : is_proven();
  state_.reset();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<detail::Cell> ended = std::move(cell_);  // It owns itself until this turn is over.
  has_ended_ = true;
  for (Held& each : held_) each.version = std::min(each.version, version_);
  move_on(lock);
  return false;
}

void Activation::crashed() {
  try {
    if (state_) state_->roll_back();
  } catch (...) {
    fail({ErrorCode::bad_message, concat("its state cannot be read back: ", detail::what(std::current_exception()))});
  }
}

// Returns why the state has been rolled back, if it has.
std::optional<Error> Activation::checkpoint() {
  std::optional<Error> refusal;
  bool has_changed = false;
  try {
    has_changed = state_ && !has_failed_ && state_->checkpoint();
  } catch (const Error& why) {
    refusal = why.reworded(concat("its entity's state is as it was, since ", why.what()), true);
    cell_->runtime().log().error(cell_->path(), ": ", refusal->what());
    crashed();
  }
  std::string bytes = has_changed ? state_->bytes() : std::string();
  std::unique_lock lock(mutex_);
  const bool needs_commit = has_changed && !change_;
  if (has_changed) change_ = {++version_, std::move(bytes)};
  bool has_sealed = false;
  for (auto each = held_.rbegin(); each != held_.rend() && each->version == unknown; ++each) {
    each->version = version_;
    if (refusal) each->failure = refusal;
    has_sealed = true;
  }
  has_sealed ? move_on(lock) : lock.unlock();
  if (needs_commit) home->commit(shared_from_this());
  return refusal;
}

void Activation::answer(const std::shared_ptr<detail::ReplyChannel>& caller, const detail::Payload& reply,
                        const Error* failure, bool is_final) {
  const auto* const running = static_cast<const detail::Cell*>(current_turn().sender);
  const bool is_in_turn = running != nullptr && running->observer == this && cell_;
  const std::optional<Error> refusal = is_in_turn ? checkpoint() : std::nullopt;
  if (is_in_turn) is_checkpointed_ = is_final;
  if (refusal) failure = &*refusal;

  std::unique_lock lock(mutex_);
  const std::uint64_t version = is_in_turn || has_ended_ ? version_ : unknown;
  const bool may_leave = version <= stored_version_ && held_.empty() && !has_failed_ && is_proven();
  lock.unlock();
  if (may_leave) return failure != nullptr ? caller->fail(*failure) : caller->reply(reply);
  Held held{.version = version, .caller = caller};
  try {
    failure != nullptr ? void(held.failure = *failure) : void(held.reply = detail::to_raw(reply));
  } catch (const Error& why) {
    held.failure = why.reworded(concat("its reply could not be sent: ", why.what()), true);
  }
  hold(std::move(held));
}

void Activation::hold(Held held) {
  std::unique_lock lock(mutex_);
  if (has_ended_) held.version = std::min(held.version, version_);
  const std::shared_ptr<detail::Cell> to_wake = held.version == unknown ? cell_ : nullptr;
  held_.insert(std::ranges::upper_bound(held_, held.version, {}, &Held::version), std::move(held));
  move_on(lock);
  if (to_wake) to_wake->control([](detail::Cell&) {});
}

void Activation::move_on(std::unique_lock<detail::SpinLock>& lock) {
  const bool has_failed = has_failed_;
  const bool proven = is_proven();
  const bool runs = is_parked_ && (has_failed || (is_loaded_ && proven));
  if (runs) is_parked_ = false;
  // What a handler has answered after the lease was last proven may be stale. So may a late Responder's answer.
  const bool is_void = has_failed || lease->has_ended();
  auto last = held_.end();
  if (!is_void) last = proven ? std::ranges::upper_bound(held_, stored_version_, {}, &Held::version) : held_.begin();
  std::vector<Held> due(std::move_iterator(held_.begin()), std::move_iterator(last));
  held_.erase(held_.begin(), last);
  const bool is_done = has_ended_ && (has_failed || (stored_version_ == version_ && held_.empty()));
  const bool finishes = is_done && !std::exchange(has_finished_, true);
  const std::optional<Error> why =
      is_void && !due.empty() ? std::optional(failure_.value_or(lease_lost())) : std::nullopt;
  lock.unlock();

  if (runs) home->pool->execute(shared_from_this());
  for (Held& each : due) {
    if (why || each.failure) {
      each.caller->fail(why ? as_unstored(*why) : *each.failure);
    } else {
      each.caller->reply(detail::payload_of(each.reply, detail::reply_type<RawMessage, true>));
    }
  }
  if (finishes) home->finished(*this);
}

EntityBase::EntityBase() : activation_(std::exchange(Activation::being_built(), nullptr)) {}

void* EntityBase::hosted_state() const { return activation_ != nullptr ? activation_->state() : nullptr; }

std::string_view EntityBase::key() const {
  if (activation_ != nullptr) return activation_->key;
  return static_cast<const detail::Cell&>(*self().recipient()).name();
}

std::uint64_t EntityBase::fencing_token() const { return activation_ != nullptr ? activation_->token : 0; }

Future<void> EntityBase::stored() {
  const auto is_stored = detail::make_promise(self().recipient(), "the storing of its state", forever);
  activation_ != nullptr ? activation_->answer(is_stored, {}, nullptr, false) : is_stored->reply({});
  return Future<void>(is_stored);
}

}  // namespace askbus::cluster
