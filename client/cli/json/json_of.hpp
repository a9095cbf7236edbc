#pragma once

#include <askbus/raw_message.hpp>

#include "json/json.hpp"

namespace askbus::cli {

template <class T>
std::string json_of(const T& value) {
  return to_json(RawMessage::from(value).bytes);
}

}  // namespace askbus::cli
