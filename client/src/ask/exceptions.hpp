#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace askbus::detail {

/// The same exception, or for one that is not a std::exception one that says so.
inline std::exception_ptr as_standard(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception&) {
    return thrown;
  } catch (...) {
    return std::make_exception_ptr(std::runtime_error("an exception that is not a std::exception"));
  }
}

template <class Function>
auto with_exception(const std::exception_ptr& thrown, const Function& function) {
  try {
    std::rethrow_exception(as_standard(thrown));
  } catch (const std::exception& exception) {
    return function(exception);
  }
}

inline std::string what(const std::exception_ptr& thrown) {
  return with_exception(thrown, [](const std::exception& exception) { return std::string(exception.what()); });
}

}  // namespace askbus::detail
