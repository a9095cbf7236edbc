#pragma once

#include <askbus/detail/shapes.hpp>

#include <string>
#include <vector>

#include "interpreter.hpp"

namespace askbus::python {

/// A type hint, as the codec reads it. askbus/_schema.py makes one for each hint, and it lasts for ever.
struct Schema {
  enum class Kind : std::uint8_t {
    any,
    none,
    boolean,
    integer,
    real,
    text,
    bytes,
    sequence,  ///< Of parts[0]. `make` turns a list into the hint's class, unless it is None.
    tuple,     ///< Of exactly its parts. The same.
    map,       ///< From parts[0] to parts[1].
    pairs,     ///< The same, as askbus.Pairs.
    optional,
    variant,
    converted,  ///< parts[0], by way of `make` and `unmake`: an enum, a duration or a literal.
    time,
    record,  ///< A dataclass, with a part for each field.
    ref,
    selection,
    stream,
    array,  ///< `make` is its dtype, or None.
    extension,
  };

  struct Field {
    std::string name;
    py::handle attribute;
    bool has_default;
  };

  /// For `typing.Any`.
  static const Schema& any();
  /// For the values of that class. Throws TypeError.
  static const Schema& of_class(py::handle type);

  /// As those who inspect an env see it.
  [[nodiscard]] detail::Shape shape() const;

  Kind kind = Kind::any;
  std::string name = {};    ///< In errors.
  py::handle classes = {};  ///< Those of the values that it takes, as isinstance() wants them.
  py::handle make = {};
  py::handle unmake = {};
  std::vector<const Schema*> parts = {};
  std::vector<Field> fields = {};
  py::handle field_names = {};

  // Of a message.
  std::string type = {};
  const Schema* reply = nullptr;  ///< Null for one that is only sent.
};

}  // namespace askbus::python
