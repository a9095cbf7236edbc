#include "files/transfer_request.hpp"

#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::files {

/// The state behind the user's Future.
class TransferRequest::State final : public detail::Outcome<std::uint64_t> {
 public:
  using FutureState::runtime;

  std::uint64_t take() override {
    collected_ = true;
    claim_value();
    return size;
  }

  /// Once the user has the outcome, what the callback refers to may be gone.
  [[nodiscard]] bool wants_progress() const { return !collected_ && (!done() || cause() == nullptr); }

  /// Returns whether the slot was empty. Reports that a busy endpoint has not got to are replaced, and do not pile up.
  bool leave(Progress progress) {
    const std::scoped_lock lock(mutex_);
    return !std::exchange(unreported_, progress);
  }

  Progress pick_up() {
    const std::scoped_lock lock(mutex_);
    return *std::exchange(unreported_, std::nullopt);
  }

  std::uint64_t size = 0;

 private:
  std::atomic<bool> collected_ = false;
  std::optional<Progress> unreported_;
};

TransferRequest::TransferRequest(Request request, std::shared_ptr<detail::Recipient> anchor,
                                 detail::LocalSender* caller)
    : request_(std::move(request)), state_(std::make_shared<State>()) {
  Uri root = request_.remote.server;
  root.path = uri_root;
  const std::string_view verb = request_.direction == Request::Direction::fetch ? "fetch " : "upload to ";
  detail::Pending::start(state_, std::move(anchor), concat(verb, file_uri(root.to_string(), request_.remote.path)),
                         forever);
  if (caller == nullptr || !request_.on_progress) return;
  caller_ = caller->shared_from_this();
  caller_generation_ = caller->generation();
  // Each report takes a copy, and they must all share the callback's state.
  request_.on_progress = [callback = std::make_shared<ProgressCallback>(std::move(request_.on_progress))](
                             Progress progress) { (*callback)(progress); };
}

TransferRequest::~TransferRequest() { fail({ErrorCode::handler_failed, "the transfer could not be started"}); }

Future<std::uint64_t> TransferRequest::future() const { return Future<std::uint64_t>(state_); }
bool TransferRequest::ended() const { return state_->done(); }

void TransferRequest::cancel_with_it(const std::shared_ptr<detail::Pending>& pending) {
  if (!state_->add_dependent(pending)) pending->cancel("the transfer was cancelled");
}

void TransferRequest::report(Progress progress) {
  if (!request_.on_progress || !state_->wants_progress()) return;
  if (caller_) {
    if (!state_->leave(progress)) return;
    std::unique_ptr<detail::Job> job = detail::make_job([state = state_, callback = request_.on_progress] {
      if (const Progress latest = state->pick_up(); state->wants_progress()) callback(latest);
    });
    job->generation = caller_generation_;
    return caller_->post_callback(std::move(job));
  }
  try {
    request_.on_progress(progress);
  } catch (...) {
    // Its text is for this side only: an upload's errors also go to the server.
    fail({ErrorCode::handler_failed, concat("the progress callback threw: ", detail::what(std::current_exception()))});
    throw Error(ErrorCode::cancelled, "the transfer was cancelled");
  }
}

void TransferRequest::commit() {
  if (state_->runtime()->has_given_up()) throw state_->runtime()->shutdown_error();
  if (!state_->begin()) throw Error(ErrorCode::cancelled, "the transfer was cancelled");
}

void TransferRequest::succeed(std::uint64_t size) {
  state_->size = size;
  state_->reply({});
}

void TransferRequest::fail(const Error& why) {
  const detail::Runtime& runtime = *state_->runtime();
  if (runtime.shutting_down()) return state_->fail(runtime.shutdown_error());
  state_->fail(why.reworded(why.what(), false));
}

}  // namespace askbus::files
