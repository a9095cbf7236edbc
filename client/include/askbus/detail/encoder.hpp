#pragma once

#include <askbus/detail/mail.hpp>
#include <askbus/detail/shapes.hpp>
#include <askbus/detail/writer.hpp>
#include <askbus/limits.hpp>

#include <msgpack.hpp>

namespace askbus {
class RpcEndpointRef;
}

namespace askbus::detail {

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and Level bounds the depth.

/// Writes one body.
class Encoder {
 public:
  /// The body's streams are added to `streams`. With none, a stream is an error.
  Encoder(Buffer& out, Streams* streams) : out_(out), streams_(streams) {}

  /// For a Codec.
  Writer& out() { return out_; }
  void write_stream(std::shared_ptr<StreamHandle> stream);

  void write(const RpcEndpointRef& ref);
  void write(const std::string& text) { out_.text(text); }
  void write(std::monostate /*nothing*/) { out_.nil(); }

  template <class T>
  void write(const T& value) {
    if constexpr (Borrowed<T>) {
      check_owned<T>();
    } else if constexpr (HasCodec<T>) {
      Codec<T>::write(*this, value);
    } else if constexpr (Record<T>) {
      write_record(value, std::make_index_sequence<field_count<T>>());
    } else if constexpr (std::is_arithmetic_v<T>) {
      write_number(value);
    } else if constexpr (std::is_enum_v<T>) {
      write_number(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (Nullable<T>) {
      value ? write(*value) : out_.nil();
    } else if constexpr (Blob<T>) {
      out_.binary({reinterpret_cast<const char*>(value.data()), value.size()});
    } else if constexpr (Container<T> || FixedArray<T>) {
      write_elements(value);
    } else if constexpr (Tuple<T>) {
      std::apply([this](const auto&... parts) { this->write_array(parts...); }, value);
    } else if constexpr (is_a<T, std::variant>) {
      std::visit([&](const auto& chosen) { write_array(value.index(), chosen); }, value);
    } else if constexpr (is_a<T, std::chrono::duration>) {
      write_number(value.count());
    } else if constexpr (SystemTime<T>) {
      write_timestamp(value.time_since_epoch());
    } else if constexpr (is_a<T, std::chrono::time_point>) {
      write(value.time_since_epoch());
    } else {
      out_.packer().pack(value);
    }
  }

 private:
  class Level {
   public:
    explicit Level(Encoder& encoder) : depth_(encoder.depth_) {
      if (++depth_ > max_nesting) too_deep();
    }
    ~Level() { --depth_; }

   private:
    std::size_t& depth_;
  };

  [[noreturn]] static void too_deep();

  template <class T, std::size_t... Index>
  void write_record(const T& record, std::index_sequence<Index...> /*fields*/) {
    check_record<T>();
    const Level level(*this);
    out_.map(sizeof...(Index));
    ((out_.key(field_names<T>[Index]), write(std::get<Index>(fields_of(record)))), ...);
  }

  template <class T>
  void write_number(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      out_.boolean(value);
    } else if constexpr (std::is_same_v<T, char> || std::is_same_v<T, wchar_t>) {
      out_.integer(static_cast<std::make_signed_t<T>>(value));  // The same bytes whichever sign the platform gives it.
    } else if constexpr (std::is_same_v<T, float>) {
      out_.real32(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      static_assert(sizeof(T) <= sizeof(double), "askbus: msgpack has no float wider than a double");
      out_.real(value);
    } else if constexpr (std::is_signed_v<T>) {
      out_.integer(value);
    } else {
      out_.natural(value);
    }
  }

  template <class T>
  void write_elements(const T& elements) {
    const Level level(*this);
    const auto count = static_cast<std::size_t>(std::ranges::distance(elements));
    if constexpr (Map<T>) {
      out_.map(count);
      for (const auto& [key, value] : elements) {
        write(key);
        write(value);
      }
    } else if constexpr (Reals<T>) {
      out_.array(count);
      out_.reals(std::span<const typename T::value_type>(elements));
    } else {
      out_.array(count);
      for (const auto& element : elements) write(element);
    }
  }

  template <class... Parts>
  void write_array(const Parts&... parts) {
    const Level level(*this);
    out_.array(sizeof...(Parts));
    (write(parts), ...);
  }

  template <class Time>
  void write_timestamp(Time since_epoch) {
    auto seconds = std::chrono::duration_cast<std::chrono::seconds>(since_epoch);
    auto rest = std::chrono::duration_cast<std::chrono::nanoseconds>(since_epoch - seconds);
    if (rest.count() < 0) {
      --seconds;
      rest += std::chrono::seconds(1);
    }
    out_.timestamp(seconds.count(), static_cast<std::uint32_t>(rest.count()));
  }

  Writer out_;
  Streams* streams_;
  std::size_t depth_ = 0;
};

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail

/// msgpack-c ends up here for a type that has no adaptor.
template <class T>
  requires(!requires(const T& value, msgpack::packer<askbus::detail::Buffer>& out) { value.msgpack_pack(out); })
struct msgpack::v1::detail::packer_serializer<askbus::detail::Buffer, T> {
  static msgpack::packer<askbus::detail::Buffer>& pack(msgpack::packer<askbus::detail::Buffer>& out,
                                                       const T& /*value*/) {
    static_assert(!std::same_as<T, T>,
                  "askbus: this type cannot go on the wire. Put ASKBUS_FIELDS(a, b) inside it, or if it is not yours, "
                  "write ASKBUS_ADAPT(Type, a, b) outside any namespace");
    return out;
  }
};
