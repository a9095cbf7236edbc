#include <askbus/array.hpp>

#include "codec.hpp"
#include "misfit.hpp"
#include "streams.hpp"
#include "target.hpp"

namespace askbus::python {
namespace {

using detail::Item;

py::object to_bytes(std::string_view bytes) {
  return checked(PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

py::object to_int(const Item& item) {
  if (item.kind == Item::Kind::negative) return checked(PyLong_FromLongLong(static_cast<std::int64_t>(item.number)));
  if (item.kind != Item::Kind::natural) detail::Reader::unexpected(Item::Kind::natural, item);
  return checked(PyLong_FromUnsignedLongLong(item.number));
}

/// Whether the map that comes next has exactly these keys, in any order.
bool has_keys(detail::Reader in, std::initializer_list<std::string_view> keys) {
  if (in.map() != keys.size()) return false;
  for (std::size_t left = keys.size(); left > 0; --left, in.skip()) {
    const Item key = in.next();
    if (key.kind != Item::Kind::text || std::ranges::find(keys, key.bytes) == keys.end()) return false;
  }
  return true;
}

std::string_view dtype_of(detail::Reader in) {
  for (std::size_t left = in.map(); left > 0; --left, in.skip()) {
    if (in.bytes() != "dtype") continue;
    const std::string_view dtype = in.bytes();
    if (dtype.size() == 3 && std::string_view("1248").find(dtype.back()) != std::string_view::npos) return dtype;
  }
  throw Misfit("expected an array with a dtype such as <f4");
}

// NOLINTBEGIN(misc-no-recursion): Nesting bounds the depth

class ObjectDecoder {
 public:
  ObjectDecoder(const detail::Payload& payload, detail::Runtime* runtime, Style style)
      : decoder_(payload.body, runtime, payload.streams), runtime_(runtime), style_(style) {}

  py::object read_body(const Schema& schema) {
    py::object value = read(schema);
    if (!in_.at_end()) throw Misfit("bytes follow the value");
    return value;
  }

 private:
  using Kind = Schema::Kind;

  py::object read(const Schema& schema) {
    switch (schema.kind) {
      case Kind::none: in_.expect(Item::Kind::nil); return py::none();
      case Kind::boolean: return py::bool_(in_.boolean());
      case Kind::integer: return to_int(in_.next());
      case Kind::real: return py::float_(read_part<double>());
      case Kind::text: return to_str(in_.bytes());
      case Kind::bytes: return to_bytes(in_.bytes());
      case Kind::sequence:
      case Kind::tuple: return read_sequence(schema);
      case Kind::map:
      case Kind::pairs: return read_map(in_.map(), schema.kind, *schema.parts.front(), *schema.parts.back());
      case Kind::optional: return in_.skip_nil() ? py::none() : read(*schema.parts.front());
      case Kind::variant: return read_variant(schema);
      case Kind::converted: return call(schema.make, read(*schema.parts.front()));
      case Kind::time: return read_time();
      case Kind::record: return read_record(schema);
      case Kind::ref: return wrap(read_part<RpcEndpointRef>(), style_);
      case Kind::selection: return read_selection();
      case Kind::stream: return in_.skip_nil() ? py::none() : read_stream(*schema.parts.front());
      case Kind::array: return read_array(schema.make);
      default: return read_any();
    }
  }

  /// With the rules of the C++ type.
  template <class T>
  T read_part() {
    T value{};
    decoder_.read_part(detail::Decoder::Place(&value));
    return value;
  }

  py::object read_any() {
    const detail::Reader before = in_;
    const Item item = in_.next();
    const Schema& any = Schema::any();
    switch (item.kind) {
      case Item::Kind::nil: return py::none();
      case Item::Kind::boolean: return py::bool_(item.number != 0);
      case Item::Kind::real: return py::float_(item.real);
      case Item::Kind::text: return to_str(item.bytes);
      case Item::Kind::binary: return to_bytes(item.bytes);
      case Item::Kind::array: return read_list(item.number, [&](std::size_t) -> const Schema& { return any; });
      case Item::Kind::map:
        if (py::object special = read_special_map(before)) return special;
        return read_map(item.number, Kind::any, any, any);
      case Item::Kind::extension: return read_extension(before, item);
      default: return to_int(item);
    }
  }

  /// A ref or an array, if it is a good one. Otherwise it is a map like any other.
  py::object read_special_map(detail::Reader start) {
    const bool is_ref = has_keys(start, {"env", "incarnation", "address", "path", "uid"});
    if (!is_ref && !has_keys(start, {"dtype", "shape", "data"})) return {};
    try {
      ObjectDecoder trial({.body = start.skip()}, runtime_, style_);
      py::object value = is_ref ? wrap(trial.read_part<RpcEndpointRef>(), style_) : trial.read_array(Py_None);
      in_ = start;
      return value;
    } catch (const std::exception&) {
      std::ignore = Misfit::current();
      return {};
    }
  }

  py::object read_extension(detail::Reader start, const Item& item) {
    if (item.extension_type == detail::stream_extension && item.bytes.size() == 1) {
      in_ = start;
      return read_stream(Schema::any());
    }
    try {
      if (item.extension_type == -1) return ObjectDecoder({.body = start.skip()}, nullptr, style_).read_time();
    } catch (const std::exception&) {
      std::ignore = Misfit::current();  // A datetime cannot hold it.
    }
    return call(package().extension, py::int_(item.extension_type), to_bytes(item.bytes));
  }

  // It grows with the elements that are there, since each of 64 nested counts could claim the whole body.
  template <class SchemaAt>
  py::object read_list(std::size_t count, const SchemaAt& schema_at) {
    const Nesting nesting(depth_);
    py::list elements;
    for (std::size_t index = 0; index < count; ++index) {
      const py::object element = within(index, [&] { return read(schema_at(index)); });
      if (PyList_Append(elements.ptr(), element.ptr()) != 0) throw py::error_already_set();
    }
    return elements;
  }

  py::object read_sequence(const Schema& schema) {
    const std::size_t count = in_.array();
    const bool is_tuple = schema.kind == Kind::tuple;
    if (is_tuple && count != schema.parts.size())
      throw Misfit(concat("expected ", schema.parts.size(), " elements, found ", count));
    const py::object list =
        read_list(count, [&](std::size_t index) -> const Schema& { return *schema.parts[is_tuple ? index : 0]; });
    return schema.make.is_none() ? list : call(schema.make, list);
  }

  // With no hint, it turns to Pairs at the first key that a dict would lose.
  py::object read_map(std::size_t count, Kind kind, const Schema& keys, const Schema& values) {
    const Nesting nesting(depth_);
    py::object map = kind == Kind::pairs ? call(package().pairs) : py::dict();
    for (std::size_t index = 0; index < count; ++index) {
      py::object key = within(index, [&] { return read(keys); });
      if (keys.kind == Kind::any && PyList_CheckExact(key.ptr())) key = py::tuple(key);
      const py::object value = within_entry(key, index, [&] { return read(values); });
      if (PyDict_CheckExact(map.ptr())) {
        if (add_if_new(map, key, value)) continue;
        if (kind == Kind::map)
          throw Misfit("a key comes twice, or cannot be hashed. Use askbus.Pairs in place of dict");
        map = call(package().pairs, call(map.attr("items")));
      }
      py::reinterpret_borrow<py::list>(map).append(py::make_tuple(key, value));
    }
    return map;
  }

  static bool add_if_new(py::handle dict, py::handle key, py::handle value) {
    const Py_ssize_t before = PyDict_GET_SIZE(dict.ptr());
    if (PyDict_SetDefault(dict.ptr(), key.ptr(), value.ptr()) != nullptr) return PyDict_GET_SIZE(dict.ptr()) > before;
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw py::error_already_set();
    PyErr_Clear();
    return false;
  }

  py::object read_variant(const Schema& schema) {
    const Nesting nesting(depth_);
    const Item head = in_.next();
    if (head.kind != Item::Kind::array || head.number != 2)
      throw Misfit(concat("expected [index, value] for ", schema.name));
    const std::uint64_t chosen = in_.natural();
    if (chosen >= schema.parts.size()) throw Misfit(concat(schema.name, " has no alternative ", chosen));
    return read(*schema.parts[chosen]);
  }

  py::object read_time() {
    const auto [seconds, nanoseconds] = decoder_.read_timestamp();
    return call(package().from_timestamp, py::int_(seconds), py::int_(nanoseconds));
  }

  py::object read_record(const Schema& schema) {
    const Nesting nesting(depth_);
    const std::vector<Schema::Field>& fields = schema.fields;
    std::vector<py::object> values(fields.size());
    std::size_t left = in_.skip_nil() ? 0 : in_.map();
    for (std::size_t index = 0; left > 0; --left, ++index) {
      const std::string_view key = in_.bytes();
      if (index >= fields.size() || fields[index].name != key)  // They nearly always come in order.
        index = static_cast<std::size_t>(std::ranges::find(fields, key, &Schema::Field::name) - fields.begin());
      if (index == fields.size()) {
        in_.skip(max_nesting - depth_);
      } else {
        values[index] = within(fields[index].name, [&] { return read(*schema.parts[index]); });
      }
    }
    return construct(schema, values);
  }

  static py::object construct(const Schema& schema, const std::vector<py::object>& values) {
    if (std::ranges::all_of(values, [](const py::object& each) { return static_cast<bool>(each); })) {
      static_assert(sizeof(py::object) == sizeof(PyObject*));
      const auto* const arguments = reinterpret_cast<PyObject* const*>(values.data());
      return checked(surviving_exit(
          [&] { return PyObject_Vectorcall(schema.classes.ptr(), arguments, 0, schema.field_names.ptr()); }));
    }
    py::dict given;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Schema::Field& field = schema.fields[index];
      if (!values[index] && field.has_default) continue;
      if (!values[index] && schema.parts[index]->kind != Kind::optional)
        within(field.name, [] { throw Misfit("it is missing"); });
      given[field.attribute] = values[index] ? values[index] : py::none();
    }
    return checked(
        surviving_exit([&] { return PyObject_VectorcallDict(schema.classes.ptr(), nullptr, 0, given.ptr()); }));
  }

  // What C++ calls a Typed is a ref or a selection.
  py::object read_selection() {
    if (detail::Reader(in_).next().kind != Item::Kind::array) return wrap(read_part<RpcEndpointRef>(), style_);
    return wrap(Selection::decode(decoder_.runtime(), read_part<Selection::Encoded>()), style_);
  }

  py::object read_stream(const Schema& items) { return open_stream(decoder_.read_stream(), items, runtime_, style_); }

  py::object read_array(py::handle wanted) {
    if (detail::Reader(in_).next().kind == Item::Kind::array) return call(package().unpack_array, read_any(), wanted);
    const detail::PackedArray array = detail::read_array(decoder_, dtype_of(in_));
    const py::object data = checked(PyByteArray_FromStringAndSize(array.data.data(), std::ssize(array.data)));
    return call(package().unpack_array, data, wanted, to_str(array.dtype), py::cast(array.shape));
  }

  detail::Decoder decoder_;
  detail::Reader& in_ = decoder_.in();
  detail::Runtime* runtime_;
  Style style_;
  std::size_t depth_ = 0;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

py::object decode(const detail::Payload& payload, const Schema& schema, detail::Runtime* runtime, Style style) {
  const RawMessage raw = payload.type != nullptr ? detail::to_raw(payload) : RawMessage();
  const detail::Payload encoded{.body = raw.bytes, .streams = &raw.streams};
  try {
    return ObjectDecoder(payload.type != nullptr ? encoded : payload, runtime, style).read_body(schema);
  } catch (const std::exception&) {
    throw Misfit::current().as_error();
  }
}

}  // namespace askbus::python
