#pragma once

#include <sqlite3.h>

#include <askbus/error.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "net/descriptor.hpp"

namespace askbus::cluster {

/// One connection to a SQLite file. Its errors name the file: `overloaded` if there is no space, `unreachable` if
/// trying again may help, and otherwise `invalid_argument`. One thread at a time uses it.
class SqliteDatabase {
 public:
  /// A parameter that is not text.
  struct Blob {
    std::string_view bytes;
  };

  /// A statement that is under way.
  class Rows {
   public:
    Rows(const SqliteDatabase& database, sqlite3_stmt* statement)
        : database_(database), statement_(statement, sqlite3_reset) {}

    bool next();
    [[nodiscard]] std::int64_t number(int column) const { return sqlite3_column_int64(statement_.get(), column); }
    [[nodiscard]] std::string text(int column) const;

   private:
    const SqliteDatabase& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  explicit SqliteDatabase(std::string file);

  /// `sql` is a literal. The parameters must outlast the rows.
  template <class... Parameters>
  Rows query(const char* sql, const Parameters&... parameters) {
    sqlite3_stmt* const statement = prepared(sql);
    [[maybe_unused]] int index = 0;
    (check(bind(statement, ++index, parameters)), ...);
    return {*this, statement};
  }
  /// Returns the number of rows that it has changed.
  template <class... Parameters>
  int run(const char* sql, const Parameters&... parameters) {
    for (Rows rows = query(sql, parameters...); rows.next();) {
    }
    return sqlite3_changes(connection_.get());
  }
  /// The first column of its first row, or 0.
  template <class... Parameters>
  std::int64_t number(const char* sql, const Parameters&... parameters) {
    Rows rows = query(sql, parameters...);
    return rows.next() ? rows.number(0) : 0;
  }
  void run_script(const std::string& sql) {
    check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  // Each runs `work` in one transaction.
  void read(const std::function<void()>& work);
  void write(const std::function<void()>& work);

  [[nodiscard]] std::string name() const;

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  static int bind(sqlite3_stmt* statement, int index, std::int64_t number) {
    return sqlite3_bind_int64(statement, index, number);
  }
  static int bind(sqlite3_stmt* statement, int index, std::string_view text) {
    return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  static int bind(sqlite3_stmt* statement, int index, Blob blob) {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(), SQLITE_STATIC);
  }

  sqlite3_stmt* prepared(const char* sql);
  void check(int result) const;
  void finish(const std::function<void()>& work);
  void begin_writing();

  const std::string file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close_v2};
  std::unordered_map<const char*, Statement> statements_;
  std::optional<net::Descriptor> turnstile_;
};

}  // namespace askbus::cluster
