#include "stores/sqlite_database.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "text.hpp"

namespace askbus::cluster {
namespace {

/// For about two seconds. SQLite's own waits grow to 100 ms, in which a busy writer has come and gone many times.
int wait_a_moment(void* /*context*/, int count) {
  std::this_thread::sleep_for(std::chrono::microseconds(count < 1000 ? 100 : 1000));
  return count < 2800 ? 1 : 0;
}

/// sqlite3_system_errno() misses what fails in a commit, where the log's file has it.
int system_error_of(sqlite3* connection) {
  int cause = 0;
  sqlite3_file* log = nullptr;
  if (sqlite3_extended_errcode(connection) == SQLITE_IOERR_WRITE)
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&log));
  if (log != nullptr && log->pMethods != nullptr) log->pMethods->xFileControl(log, SQLITE_FCNTL_LAST_ERRNO, &cause);
  return cause != 0 ? cause : sqlite3_system_errno(connection);
}

}  // namespace

bool SqliteDatabase::Rows::next() {
  const int result = sqlite3_step(statement_.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) database_.check(result);
  return result == SQLITE_ROW;
}

std::string SqliteDatabase::Rows::text(int column) const {
  const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {bytes, bytes + sqlite3_column_bytes(statement_.get(), column)};
}

SqliteDatabase::SqliteDatabase(std::string file) : file_(std::move(file)) {
  sqlite3* opened = nullptr;
  // So that it is never taken for a URI, or for ":memory:".
  const std::string path = file_.starts_with('/') ? file_ : "./" + file_;
  const int result =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  check(result);
  sqlite3_busy_handler(opened, wait_a_moment, nullptr);
}

void SqliteDatabase::read(const std::function<void()>& work) {
  run("BEGIN");
  finish(work);
}

void SqliteDatabase::write(const std::function<void()>& work) {
  begin_writing();
  finish(work);
}

std::string SqliteDatabase::name() const { return concat("the store \"", printable(file_), "\""); }

sqlite3_stmt* SqliteDatabase::prepared(const char* sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  statements_.emplace(sql, Statement(statement, sqlite3_finalize));
  return statement;
}

void SqliteDatabase::check(int result) const {
  if (result == SQLITE_OK) return;
  const int cause = result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? system_error_of(connection_.get()) : 0;
  ErrorCode code = ErrorCode::invalid_argument;
  if (result == SQLITE_BUSY || result == SQLITE_LOCKED || result == SQLITE_PROTOCOL) code = ErrorCode::unreachable;
  if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) code = ErrorCode::overloaded;
  throw Error(code, concat(name(), ": ", sqlite3_errmsg(connection_.get()),
                           cause != 0 ? concat(" (", std::generic_category().message(cause), ")") : ""));
}

void SqliteDatabase::finish(const std::function<void()>& work) {
  try {
    work();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

// A writer that never rests would starve the others, and with them their leases. So whoever waits for SQLite's lock
// holds one on a file beside it, and the last writer has to queue behind that.
void SqliteDatabase::begin_writing() {
  if (!turnstile_) {
    const std::string path = concat(sqlite3_db_filename(connection_.get(), "main"), "-turn");
    try {
      turnstile_.emplace(::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0644), path.c_str());
    } catch (const std::system_error& error) {
      throw Error(ErrorCode::invalid_argument, concat(name(), ": ", error.what()));
    }
  }
  // It is only for fairness, so a frozen process that has it holds nobody up for long.
  constexpr int most_tries = 1050;
  for (int count = 0; flock(turnstile_->get(), LOCK_EX | LOCK_NB) != 0 && count < most_tries; ++count)
    wait_a_moment(nullptr, count);
  const auto unlock = [](const net::Descriptor* file) { flock(file->get(), LOCK_UN); };
  const std::unique_ptr<const net::Descriptor, decltype(unlock)> held(&*turnstile_);
  run("BEGIN IMMEDIATE");
}

}  // namespace askbus::cluster
