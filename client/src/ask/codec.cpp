// The parts of encoding and decoding bodies that do not depend on the type.
#include <askbus/rpc_endpoint_ref.hpp>

#include <bit>
#include <cmath>

#include "ask/mail.hpp"
#include "ask/runtime.hpp"
#include "ask/streams/stream_pipe.hpp"
#include "names.hpp"
#include "same_text.hpp"

namespace askbus::detail {
namespace {

struct RefData {
  std::string env;
  std::uint64_t incarnation = 0;
  std::string address;
  std::string path;
  std::uint64_t uid = 0;
  ASKBUS_FIELDS(env, incarnation, address, path, uid);
};

void check(const RefData& ref) {
  check_env_name(ref.env);
  if (!ref.address.empty()) HostPort::parse(ref.address);
  if (ref.incarnation == 0 || ref.uid == 0 || is_pattern(ref.path) || Uri::parse(ref.path).path != ref.path) {
    throw Error(ErrorCode::bad_message, "it is not a ref to one endpoint");
  }
}

std::string too_deep_text() { return concat("it is nested more than ", max_nesting, " deep"); }

/// An integer as a floating type. Throws bad_message if that would round it, or if `item` is no integer.
template <class Real>
Real exactly(const Item& item, std::string_view type_name) {
  const bool negative = item.kind == Item::Kind::negative;
  if (!negative && item.kind != Item::Kind::natural) Reader::unexpected(Item::Kind::real, item);
  const std::uint64_t magnitude = negative ? 0 - item.number : item.number;
  const int significant_bits = 64 - std::countl_zero(magnitude) - std::countr_zero(magnitude);
  if (significant_bits > std::numeric_limits<Real>::digits) {
    throw Error(ErrorCode::bad_message,
                concat("a ", type_name, " cannot hold the integer ", negative ? "-" : "", magnitude, " exactly"));
  }
  return negative ? -static_cast<Real>(magnitude) : static_cast<Real>(magnitude);
}

}  // namespace

bool is_same_local_type(const Type& one, const Type& other) {
  // Under clang, the type_infos of namesakes in two unnamed namespaces are equal.
  return one.local_id != nullptr && other.local_id != nullptr && *one.local_id == *other.local_id &&
         one.name.find("(anonymous namespace)") == std::string_view::npos;
}

RawMessage to_raw(const Payload& payload) {
  RawMessage raw{.type = std::string(payload.name), .bytes = std::string(payload.body)};
  if (payload.streams != nullptr) raw.streams = *payload.streams;
  if (payload.type == nullptr) return raw;
  Buffer body;
  encode(payload, body, &raw.streams);
  raw.bytes = body.view();
  return raw;
}

void encode(const Payload& payload, Buffer& body, Streams* streams) {
  if (payload.type->encode == nullptr) throw_local_only(payload.name);
  try {
    Encoder encoder(body, streams);
    payload.type->encode(encoder, payload.object);
  } catch (const std::exception& problem) {
    const auto* error = dynamic_cast<const Error*>(&problem);
    if (error != nullptr && error->code() == ErrorCode::too_large) throw;
    throw Error(ErrorCode::bad_message, concat("it cannot be encoded: ", problem.what()));
  } catch (...) {
    throw Error(ErrorCode::bad_message, "it cannot be encoded: its msgpack adaptor threw");
  }
}

void throw_local_only(std::string_view type_name) {
  throw Error(ErrorCode::bad_message,
              concat(type_name, " has no ASKBUS_MESSAGE, so it cannot be encoded or leave its env"));
}

void Encoder::write(const RpcEndpointRef& ref) {
  if (!ref) return out_.nil();
  const Recipient& endpoint = *ref.recipient();
  const EnvId& env = endpoint.env();
  write(RefData{.env = env.name,
                .incarnation = env.incarnation,
                .address = env.address,
                .path = endpoint.path(),
                .uid = endpoint.uid()});
}

void Encoder::write_stream(std::shared_ptr<StreamHandle> stream) {
  if (streams_ == nullptr) throw_no_stream_here();
  if (streams_->size() == max_streams_in_message)
    throw Error(ErrorCode::too_large, concat("a message holds at most ", max_streams_in_message, " streams"));
  out_.extension(stream_extension, static_cast<std::uint8_t>(streams_->size()));
  streams_->push_back(std::move(stream));
}

void Encoder::too_deep() { throw Error(ErrorCode::bad_message, too_deep_text()); }

void decode(const Payload& payload, Runtime* runtime, Decoder::Place place) {
  if (payload.type == nullptr) return Decoder(payload.body, runtime, payload.streams).read_body(place);
  const RawMessage raw = to_raw(payload);
  Decoder(raw.bytes, runtime, &raw.streams).read_body(place);
}

void Decoder::read_body(Place place) {
  try {
    place.read(*this, place.value);
    if (!in_.at_end()) fail("bytes follow the value");
  } catch (const std::exception& problem) {
    fail_at_field(problem);
  }
}

void Decoder::read_other_fields(Level& level, std::span<Field> fields, const std::string_view* names,
                                std::size_t pairs) {
  for (Field& field : fields.first(level.index)) field.satisfied = true;
  for (std::size_t index = level.index, left = pairs - index; left > 0; --left, ++index) {
    level.field = &no_field;
    const std::string_view key = in_.bytes();
    if (index >= fields.size() || !same_text(names[index], key)) {
      index = static_cast<std::size_t>(std::find(names, names + fields.size(), key) - names);
    }
    if (index == fields.size()) {
      skip();
      continue;
    }
    level.field = &names[index];
    fields[index].place.read(*this, fields[index].place.value);
    fields[index].satisfied = true;
  }
  if (const auto missing = std::ranges::find(fields, false, &Field::satisfied); missing != fields.end()) {
    level.field = &names[missing - fields.begin()];
    fail("it is missing");
  }
}

void Decoder::read(RpcEndpointRef& ref) {
  ref = {};
  if (in_.skip_nil()) return;
  auto data = make<RefData>();
  check(data);

  const EnvId env{.name = std::move(data.env), .incarnation = data.incarnation, .address = std::move(data.address)};
  ref = RpcEndpointRef(runtime().bind(env, std::move(data.path), data.uid));
}

std::shared_ptr<StreamHandle> Decoder::read_stream() {
  const Item item = in_.next();
  if (item.kind != Item::Kind::extension || item.extension_type != stream_extension || item.bytes.size() != 1)
    fail("expected a stream");
  const auto index = static_cast<unsigned char>(item.bytes.front());
  if (streams_ == nullptr || index >= streams_->size()) fail("its stream has not come with it");
  return (*streams_)[index];
}

Runtime& Decoder::runtime() const {
  if (runtime_ == nullptr) fail("a ref can be decoded only for an env, as in an endpoint's turn");
  return *runtime_;
}

Decoder::Level& Decoder::enter_array(std::size_t count) {
  if (const std::size_t found = in_.array(); found != count)
    fail(concat("expected ", count, " elements, found ", found));
  return enter();
}

std::uint64_t Decoder::read_integer(std::int64_t least, std::uint64_t most) {
  if (Reader ahead = in_; ahead.is_at_natural()) {
    const std::uint64_t number = ahead.natural();
    if (number <= most) return in_ = ahead, number;
  }
  const Item item = in_.next();
  const bool negative = item.kind == Item::Kind::negative;
  if (!negative && item.kind != Item::Kind::natural) Reader::unexpected(Item::Kind::natural, item);
  const auto as_signed = static_cast<std::int64_t>(item.number);
  if (negative ? as_signed < least : item.number > most) {
    fail(concat(negative ? concat(as_signed) : concat(item.number), " is not from ", least, " to ", most));
  }
  return item.number;
}

float Decoder::read_float() {
  if (float value = 0; in_.reals(&value, 1) == 1) return value;
  const Item item = in_.next();
  if (item.kind != Item::Kind::real) return exactly<float>(item, "float");
  const auto rounded = static_cast<float>(item.real);  // Many languages have only doubles.
  if (std::isinf(rounded) && std::isfinite(item.real)) fail("it is too large for a float");
  return rounded;
}

double Decoder::read_double() {
  if (double value = 0; in_.reals(&value, 1) == 1) return value;
  const Item item = in_.next();
  return item.kind == Item::Kind::real ? item.real : exactly<double>(item, "double");
}

Decoder::Timestamp Decoder::read_timestamp() {
  const Item item = in_.expect(Item::Kind::extension);
  const auto big_endian = [](std::string_view bytes) {
    std::uint64_t value = 0;
    for (const char byte : bytes) value = (value << 8U) | static_cast<unsigned char>(byte);
    return value;
  };
  const std::size_t size = item.bytes.size();
  if (item.extension_type != -1 || (size != 4 && size != 8 && size != 12)) fail("expected a timestamp");
  std::uint64_t seconds = big_endian(item.bytes.substr(size == 12 ? 4 : 0));
  std::uint64_t nanoseconds = size == 12 ? big_endian(item.bytes.substr(0, 4)) : 0;
  if (size == 8) {
    nanoseconds = seconds >> 34U;
    seconds &= (std::uint64_t{1} << 34U) - 1;
  }
  if (nanoseconds >= 1'000'000'000) fail("expected a timestamp");
  return {static_cast<std::int64_t>(seconds), static_cast<std::int64_t>(nanoseconds)};
}

msgpack::object_handle Decoder::unpack_next() {
  const std::string_view value = skip();  // Which proves that the counts in it are true, before msgpack-c allocates.
  return msgpack::unpack(value.data(), value.size());
}

void Decoder::fail(const std::string& problem) { throw Error(ErrorCode::bad_message, problem); }

void Decoder::too_deep() { fail(too_deep_text()); }

void Decoder::fail_at_field(const std::exception& problem) const {
  std::string field;
  for (const Level& level : std::span(trail_).first(depth_)) {
    if (level.field == nullptr) {
      field += concat("[", level.index, "]");
    } else if (!level.field->empty()) {
      field += concat(field.empty() ? "" : ".", *level.field);
    }
  }
  const bool wordless = dynamic_cast<const msgpack::type_error*>(&problem) != nullptr;
  fail(concat(field.empty() ? "the body" : concat("field ", quote(field)), ": ",
              wordless ? "its msgpack adaptor refused it" : problem.what()));
}

}  // namespace askbus::detail
