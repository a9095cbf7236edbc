#include "schema.hpp"

#include <pybind11/stl.h>

#include <unordered_map>

#include "package.hpp"

namespace askbus::python {
namespace {

using Kind = Schema::Kind;

struct KindName {
  Kind kind;
  const char* name;
  std::string_view shape;
};

constexpr auto kinds = std::to_array<KindName>({{Kind::any, "any", "any"},
                                                {Kind::none, "none", "nil"},
                                                {Kind::boolean, "boolean", "boolean"},
                                                {Kind::integer, "integer", "integer"},
                                                {Kind::real, "real", "number"},
                                                {Kind::text, "text", "string"},
                                                {Kind::bytes, "bytes", "binary"},
                                                {Kind::sequence, "sequence", "array"},
                                                {Kind::tuple, "tuple", "array"},
                                                {Kind::map, "map", "map"},
                                                {Kind::pairs, "pairs", "map"},
                                                {Kind::optional, "optional", ""},
                                                {Kind::variant, "variant", "variant"},
                                                {Kind::converted, "converted", ""},
                                                {Kind::time, "time", "time"},
                                                {Kind::record, "record", "struct"},
                                                {Kind::ref, "ref", "ref"},
                                                {Kind::selection, "selection", "ref"},
                                                {Kind::stream, "stream", "stream"},
                                                {Kind::array, "array", "array"},
                                                {Kind::extension, "extension", "any"}});

std::string_view shape_name(Kind kind) { return std::ranges::find(kinds, kind, &KindName::kind)->shape; }

void add_field(Schema& record, py::str name, const Schema* schema, bool has_default) {
  PyObject* interned = name.inc_ref().ptr();
  PyUnicode_InternInPlace(&interned);
  record.fields.push_back({name, interned, has_default});
  record.parts.push_back(schema);
  const py::object before = record.field_names ? py::reinterpret_steal<py::object>(record.field_names) : py::tuple();
  record.field_names = (before + py::make_tuple(py::handle(interned))).release();
}

}  // namespace

const Schema& Schema::any() {
  static const Schema* const instance = new Schema;
  return *instance;
}

const Schema& Schema::of_class(py::handle type) {
  static auto& known = *new std::unordered_map<PyObject*, const Schema*>;  // The GIL guards it.
  if (const auto found = known.find(type.ptr()); found != known.end()) return *found->second;
  const auto* const schema = call(package().schema_for_class, type).cast<const Schema*>();
  known.emplace(type.inc_ref().ptr(), schema);
  return *schema;
}

// NOLINTNEXTLINE(misc-no-recursion): it does not go into records, which alone can contain themselves
detail::Shape Schema::shape() const {
  if (kind == Kind::converted) return parts.front()->shape();
  if (kind == Kind::stream) return {.name = shape_name(kind), .of = parts.front()->shape().name};
  if (kind != Kind::optional) return {shape_name(kind)};
  const detail::Shape inner = parts.front()->shape();
  return {inner.name, true, inner.of};
}

void bind_schema(py::module_& module) {
  py::enum_<Kind> kind(module, "Kind");
  for (const KindName& each : kinds) kind.value(each.name, each.kind);

  py::class_<Schema, std::unique_ptr<Schema, py::nodelete>>(module, "Schema")
      .def(py::init([](Kind its_kind, std::string name, py::object classes, std::vector<const Schema*> parts,
                       py::object make, py::object unmake) {
             return new Schema{its_kind,       std::move(name),  classes.release(),
                               make.release(), unmake.release(), std::move(parts)};
           }),
           py::arg("kind"), py::arg("name"), py::arg("classes"), py::arg("parts") = py::tuple(),
           py::arg("make") = py::none(), py::arg("unmake") = py::none())
      .def("add_field", &add_field)
      .def("set_message",
           [](Schema& schema, std::string type, const Schema* reply) {
             schema.type = std::move(type);
             schema.reply = reply;
           })
      .def_readonly("kind", &Schema::kind)
      .def_readonly("name", &Schema::name)

      .def_readonly("type", &Schema::type)
      .def_readonly("reply", &Schema::reply, py::return_value_policy::reference);
}

}  // namespace askbus::python
