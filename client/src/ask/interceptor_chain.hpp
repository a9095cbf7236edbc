#pragma once

#include <askbus/interceptor.hpp>

#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {

/// The interceptors, each with its state for one message.
class InterceptorChain {
 public:
  InterceptorChain(std::shared_ptr<Runtime> runtime, std::shared_ptr<const Interceptors> interceptors)
      : runtime_(std::move(runtime)), interceptors_(std::move(interceptors)), states_(interceptors_->size()) {}

  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  std::any& state() { return states_[current_]; }

  /// Stops at the first that throws, and returns its Error.
  template <class Call>
  std::optional<Error> begin(const Call& call) try {
    while (begun_ < states_.size()) call(select(begun_++));
    return std::nullopt;
  } catch (const Error& why) {
    return why.reworded(why.what(), false);
  } catch (...) {
    return Error(ErrorCode::handler_failed, concat("an interceptor threw: ", what(std::current_exception())));
  }

  /// These call those that begin() has.
  template <class Call>
  void forwards(const Call& call) {
    for (std::size_t index = 0; index < begun_; ++index) call_quietly(index, call);
  }

  template <class Call>
  void backwards(const Call& call) {
    for (std::size_t index = begun_; index > 0; --index) call_quietly(index - 1, call);
  }

 private:
  Interceptor& select(std::size_t index) { return *(*interceptors_)[current_ = index]; }

  template <class Call>
  void call_quietly(std::size_t index, const Call& call) try {
    call(select(index));
  } catch (...) {
    runtime_->log().error("an interceptor threw: ", what(std::current_exception()));
  }

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<const Interceptors> interceptors_;
  std::vector<std::any> states_;
  std::size_t begun_ = 0;
  std::size_t current_ = 0;
};

}  // namespace askbus::detail
