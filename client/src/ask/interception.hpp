#pragma once

#include <askbus/interceptor.hpp>

#include "ask/runtime.hpp"

namespace askbus::detail {

/// One message's way past an env's interceptors to its handler. Once nothing has the message any more, it tells them
/// how that went. Any thread may call note_failure(), and the endpoint's turn the rest.
class Interception final {
 public:
  /// Calls enter() now and leave() at the end of the scope. `origin` may be null.
  class Scope {
   public:
    explicit Scope(const Origin* origin) : interception_(origin != nullptr ? origin->interception.get() : nullptr) {
      if (interception_ != nullptr) interception_->enter();
    }
    ~Scope() {
      if (interception_ != nullptr) interception_->leave();
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Interception* interception_;
  };

  Interception(const Recipient& endpoint, std::shared_ptr<const Interceptors> interceptors, std::string_view type,
               const MessageContext& context, bool is_remote);
  ~Interception();
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;

  /// Returns why one of them refuses the message, if one does.
  std::optional<Error> admit();

  /// The first counts. `origin` may be null.
  static void note_failure(const Origin* origin, const Error& why);

 private:
  class Message;

  void enter();
  void leave();

  std::unique_ptr<Message> message_;
};

/// Shows them a message that is about to be posted, and later the end of `ask`, if there is one. Returns its headers,
/// or throws the Error that it is to fail with.
std::shared_ptr<const Headers> intercept_post(const std::shared_ptr<Recipient>& target,
                                              std::shared_ptr<const Interceptors> interceptors, std::string_view type,
                                              std::shared_ptr<const Headers> headers, Pending* ask);

}  // namespace askbus::detail
