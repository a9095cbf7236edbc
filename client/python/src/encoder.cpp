#include <askbus/array.hpp>

#include "ask/mail.hpp"
#include "codec.hpp"
#include "misfit.hpp"
#include "streams.hpp"
#include "target.hpp"

namespace askbus::python {
namespace {

/// The bytes of anything that has the buffer protocol.
class BufferView {
 public:
  explicit BufferView(py::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS) != 0) throw py::error_already_set();
  }
  ~BufferView() { PyBuffer_Release(&view_); }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;

  [[nodiscard]] std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

// NOLINTBEGIN(misc-no-recursion): Nesting bounds the depth

class ObjectEncoder {
 public:
  ObjectEncoder(detail::Buffer& out, detail::Streams* streams, const StartStream* start_stream)
      : encoder_(out, streams), start_stream_(start_stream) {}

  void write(py::handle value, const Schema& schema) {
    if (schema.kind == Kind::any) return write_any(value);
    if (schema.kind == Kind::optional) return value.is_none() ? out_.nil() : write(value, *schema.parts.front());
    if (schema.kind == Kind::variant) return write_variant(value, schema);
    const bool may_be_empty = schema.kind == Kind::ref || schema.kind == Kind::selection || schema.kind == Kind::stream;
    if (may_be_empty && value.is_none()) return out_.nil();
    if (!takes(schema, value)) refuse(value, schema);
    write_as(value, schema);
  }

 private:
  using Kind = Schema::Kind;

  [[noreturn]] static void refuse(py::handle value, const Schema& schema) {
    throw Misfit(
        concat("expected ", schema.name, ", found ", value.is_none() ? "None" : Py_TYPE(value.ptr())->tp_name));
  }

  /// By its class alone. The commonest answers need no call into Python.
  static bool takes(const Schema& schema, py::handle value) {
    PyObject* const object = value.ptr();
    switch (schema.kind) {
      case Kind::integer:
      case Kind::real:
        if (PyBool_Check(object)) return false;
        if (PyLong_CheckExact(object) || (schema.kind == Kind::real && PyFloat_Check(object))) return true;
        break;
      case Kind::sequence:
      case Kind::tuple:
        if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) return true;
        [[fallthrough]];
      case Kind::stream:
        if (PyUnicode_Check(object) || PyBytes_Check(object) || PyDict_Check(object)) return false;
        break;
      case Kind::map:
        if (PyDict_Check(object)) return true;
        break;
      default: break;
    }
    return py::isinstance(value, schema.classes);
  }

  void write_any(py::handle value) {
    PyObject* const object = value.ptr();
    const Schema& any = Schema::any();
    if (PyUnicode_CheckExact(object)) return out_.text(Utf8(value).view());
    if (PyLong_CheckExact(object)) return write_integer(value);
    if (PyFloat_CheckExact(object)) return out_.real(PyFloat_AS_DOUBLE(object));
    if (PyBytes_CheckExact(object)) return out_.binary(BufferView(value).bytes());
    if (PyDict_CheckExact(object)) return write_dict(value, any, any);
    if (value.is_none()) return out_.nil();
    write_as(value, Schema::of_class(py::type::handle_of(value)));
  }

  void write_as(py::handle value, const Schema& schema) {
    switch (schema.kind) {
      case Kind::none: return out_.nil();
      case Kind::boolean: return out_.boolean(PyObject_IsTrue(value.ptr()) == 1);
      case Kind::integer: return write_integer(checked(PyNumber_Index(value.ptr())));
      case Kind::real: return write_real(value);
      case Kind::text: return out_.text(Utf8(value).view());
      case Kind::bytes: return out_.binary(BufferView(value).bytes());
      case Kind::sequence:
      case Kind::tuple: return write_sequence(value, schema);
      case Kind::map:
      case Kind::pairs: return write_map(value, *schema.parts.front(), *schema.parts.back());
      case Kind::converted: return write(call(schema.unmake, value), *schema.parts.front());
      case Kind::time: return write_time(value);
      case Kind::record: return write_record(value, schema);
      case Kind::ref:
      case Kind::selection: return value.attr(package().native).cast<const Target&>().write_to(encoder_);
      case Kind::stream: return write_stream(value, *schema.parts.front());
      case Kind::array: return write_array(value, schema);
      case Kind::extension: return write_extension(value);
      default: return write(value, schema);
    }
  }

  void write_integer(py::handle value) {
    int overflow = 0;
    const long long small = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow == 0) return small < 0 ? out_.integer(small) : out_.natural(static_cast<std::uint64_t>(small));
    const unsigned long long large = PyLong_AsUnsignedLongLong(value.ptr());
    if (PyErr_Occurred() == nullptr) return out_.natural(large);
    PyErr_Clear();
    throw Misfit("an integer must fit in 64 bits");
  }

  void write_real(py::handle value) {
    const double real = PyFloat_AsDouble(value.ptr());
    if (real == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (PyLong_Check(value.ptr()) && !value.equal(py::float_(real))) throw Misfit("a float cannot hold it exactly");
    out_.real(real);
  }

  // A list can change while Python code runs for one of its elements.
  void write_sequence(py::handle value, const Schema& schema) {
    const Nesting nesting(depth_);
    const py::object elements = checked(PySequence_Fast(value.ptr(), "it cannot be iterated"));
    const auto size = [&] { return static_cast<std::size_t>(PySequence_Fast_GET_SIZE(elements.ptr())); };
    const std::size_t count = size();
    const bool is_tuple = schema.kind == Kind::tuple;
    if (is_tuple && count != schema.parts.size())
      throw Misfit(concat("expected ", schema.parts.size(), " elements, found ", count));
    out_.array(count);
    for (std::size_t index = 0; index < count; ++index) {
      if (size() != count) throw Misfit("it changed while it was being written");
      const auto element = py::reinterpret_borrow<py::object>(PySequence_Fast_ITEMS(elements.ptr())[index]);
      within(index, [&] { write(element, *schema.parts[is_tuple ? index : 0]); });
    }
  }

  void write_entry(const py::object& key, const py::object& value, std::size_t index, const Schema& keys,
                   const Schema& values) {
    within(index, [&] { write(key, keys); });
    within_entry(key, index, [&] { write(value, values); });
  }

  void write_dict(py::handle dict, const Schema& keys, const Schema& values) {
    const Nesting nesting(depth_);
    const auto count = static_cast<std::size_t>(PyDict_GET_SIZE(dict.ptr()));
    out_.map(count);
    std::size_t index = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; index <= count && PyDict_Next(dict.ptr(), &place, &key, &value) != 0; ++index)
      write_entry(py::reinterpret_borrow<py::object>(key), py::reinterpret_borrow<py::object>(value), index, keys,
                  values);
    if (index != count) throw Misfit("it changed while it was being written");
  }

  void write_map(py::handle map, const Schema& keys, const Schema& values) {
    if (PyDict_CheckExact(map.ptr())) return write_dict(map, keys, values);
    const Nesting nesting(depth_);
    const py::tuple entries(PyList_Check(map.ptr()) ? py::reinterpret_borrow<py::object>(map)
                                                    : call(map.attr("items")));
    out_.map(entries.size());
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const py::object entry = entries[index];
      if (!PyTuple_Check(entry.ptr()) || py::len(entry) != 2) throw Misfit("expected tuples of a key and a value");
      write_entry(py::tuple(entry)[0], py::tuple(entry)[1], index, keys, values);
    }
  }

  // Its own class first, so that 1 is the int of `float | int`.
  void write_variant(py::handle value, const Schema& schema) {
    const Nesting nesting(depth_);
    const Kind own = PyLong_CheckExact(value.ptr()) ? Kind::integer : Kind::any;
    auto chosen = std::ranges::find_if(schema.parts, [&](const Schema* each) {
      return each->classes.is(py::type::handle_of(value)) || (own != Kind::any && each->kind == own);
    });
    if (chosen == schema.parts.end())
      chosen = std::ranges::find_if(schema.parts, [&](const Schema* each) { return takes(*each, value); });
    if (chosen == schema.parts.end()) refuse(value, schema);
    out_.array(2);
    out_.natural(static_cast<std::size_t>(chosen - schema.parts.begin()));
    write(value, **chosen);
  }

  void write_time(py::handle value) {
    const auto [seconds, nanoseconds] =
        call(package().to_timestamp, value).cast<std::pair<std::int64_t, std::uint32_t>>();
    out_.timestamp(seconds, nanoseconds);
  }

  void write_record(py::handle record, const Schema& schema) {
    const Nesting nesting(depth_);
    out_.map(schema.fields.size());
    for (std::size_t index = 0; index < schema.fields.size(); ++index) {
      const Schema::Field& field = schema.fields[index];
      out_.text(field.name);
      within(field.name,
             [&] { write(checked(PyObject_GetAttr(record.ptr(), field.attribute.ptr())), *schema.parts[index]); });
    }
  }

  void write_stream(py::handle source, const Schema& items) {
    if (start_stream_ == nullptr) detail::throw_no_stream_here();
    std::shared_ptr<detail::StreamHandle> handed_on = hand_over_if_stream(source);
    encoder_.write_stream(handed_on ? std::move(handed_on) : (*start_stream_)(source, items));
  }

  void write_array(py::handle value, const Schema& schema) {
    const py::tuple parts = call(package().pack_array, value, schema.make);
    const py::object dtype = parts[0];
    const BufferView data{py::object(parts[2])};
    detail::write_array(encoder_, {Utf8(dtype).view(), parts[1].cast<std::vector<std::size_t>>(), data.bytes()});
  }

  void write_extension(py::handle value) {
    const BufferView data{py::object(value.attr("data"))};
    const auto size = static_cast<std::uint32_t>(data.bytes().size());
    out_.packer().pack_ext(size, value.attr("type").cast<std::int8_t>()).pack_ext_body(data.bytes().data(), size);
  }

  detail::Encoder encoder_;
  detail::Writer& out_ = encoder_.out();
  const StartStream* start_stream_;
  std::size_t depth_ = 0;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

// NOLINTNEXTLINE(*-member-init): `storage_` is filled as it is used
Body::Body(py::handle value, const Schema& schema, const StartStream* start_stream) {
  try {
    ObjectEncoder(buffer_, &streams_, start_stream).write(value, schema);
  } catch (const std::exception&) {
    throw Misfit::current().as_error();
  }
}

}  // namespace askbus::python
