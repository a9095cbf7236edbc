// The store for the processes of one machine. docs/entities.md has its layout.
#include <fstream>

#include "lease.hpp"
#include "stores/sqlite_database.hpp"
#include "text.hpp"

namespace askbus::cluster {
namespace {

constexpr std::int64_t application_id = 0x61736b62;  // "askb"

constexpr const char* tables = R"(
  CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, boot TEXT NOT NULL, expires INTEGER NOT NULL);
  CREATE TABLE offers (service TEXT, lease INTEGER REFERENCES leases ON DELETE CASCADE, env TEXT NOT NULL,
                       reachable INTEGER NOT NULL, PRIMARY KEY (service, lease));
  CREATE TABLE shards (token INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT NOT NULL, shard INTEGER NOT NULL,
                       lease INTEGER NOT NULL REFERENCES leases ON DELETE CASCADE, UNIQUE (service, shard));
  CREATE TABLE entities (service TEXT NOT NULL, key TEXT NOT NULL, state BLOB NOT NULL, UNIQUE (service, key));)";

/// Leases go by the time since boot, which no setting of the clock changes.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(const std::string& file) : database_(file) {
    bool is_new = false;
    database_.read([&] { is_new = is_empty(); });
    database_.run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
    if (!is_new) return;
    database_.write([&] {
      if (is_empty())
        database_.run_script(
            concat(tables, "PRAGMA application_id = ", application_id, "; PRAGMA user_version = ", layout_version));
    });
  }

  LeaseId grant(Duration time) override {
    LeaseId lease = 0;
    database_.write([&] {
      end_expired();
      database_.run("INSERT INTO leases (boot, expires) VALUES (?, ?)", boot_, (time_since_boot() + time).count());
      lease = database_.number("SELECT last_insert_rowid()");
    });
    return lease;
  }

  bool renew(LeaseId lease, Duration time) override {
    bool is_alive = false;
    database_.write([&] {
      const Duration left =
          Duration(database_.number("SELECT expires FROM leases WHERE id = ?", lease)) - time_since_boot();
      is_alive =
          database_.run("UPDATE leases SET expires = ? WHERE id = ?", (time_since_boot() + time).count(), lease) > 0;
      // After a time in which nobody could write, the others get their chance to renew.
      if (left > time / 2) end_expired();
    });
    return is_alive;
  }

  void revoke(LeaseId lease) override {
    database_.write([&] { database_.run("DELETE FROM leases WHERE id = ?", lease); });
  }

  void offer(LeaseId lease, std::string_view service, const std::optional<Offer>& offer) override {
    database_.write([&] {
      database_.run("DELETE FROM offers WHERE service = ? AND lease = ?", service, lease);
      if (offer && is_alive(lease))
        database_.run("INSERT INTO offers VALUES (?, ?, ?, ?)", service, lease, offer->env,
                      std::int64_t{offer->is_reachable});
    });
  }

  Topology read(std::string_view service) override {
    Topology topology;
    database_.read([&] {
      for (auto rows = database_.query("SELECT lease, env, reachable FROM offers WHERE service = ?", service);
           rows.next();)
        topology.offers[rows.number(0)] = {rows.text(1), rows.number(2) != 0};
      for (auto rows = database_.query("SELECT shard, lease, token FROM shards WHERE service = ?", service);
           rows.next();)
        topology.holders[static_cast<std::size_t>(rows.number(0))] = {rows.number(1),
                                                                      static_cast<std::uint64_t>(rows.number(2))};
    });
    return topology;
  }

  void claim(LeaseId lease, std::string_view service, std::span<const std::size_t> shards) override {
    database_.write([&] {
      if (!is_alive(lease)) return;
      for (const std::size_t shard : shards) {
        database_.run("INSERT OR IGNORE INTO shards (service, shard, lease) VALUES (?, ?, ?)", service,
                      static_cast<std::int64_t>(shard), lease);
      }
    });
  }

  void release(std::string_view service, std::span<const Release> shards) override {
    database_.write([&] {
      for (const Release& each : shards) {
        database_.run("DELETE FROM shards WHERE service = ? AND shard = ? AND token = ?", service,
                      static_cast<std::int64_t>(each.shard), static_cast<std::int64_t>(each.token));
      }
    });
  }

  [[nodiscard]] std::size_t most_rows() const override { return 2048; }

  std::vector<std::optional<std::string>> load(std::span<const Row> rows) override {
    std::vector<std::optional<std::string>> states;
    database_.read([&] {
      for (const Row& row : rows) {
        auto found = database_.query("SELECT state FROM entities WHERE service = ? AND key = ?", row.service, row.key);
        states.push_back(found.next() ? std::optional(found.text(0)) : std::nullopt);
      }
    });
    return states;
  }

  bool commit(LeaseId lease, std::span<const Row> rows) override {
    bool may_write = false;
    database_.write([&] {
      may_write = is_alive(lease);
      for (const Row& row : may_write ? rows : rows.first(0)) {
        database_.run(
            "INSERT INTO entities VALUES (?, ?, ?) ON CONFLICT (service, key) DO UPDATE SET state = excluded.state",
            row.service, row.key, SqliteDatabase::Blob{row.state});
      }
    });
    return may_write;
  }

 private:
  /// Throws unless it is, or is askbus's.
  bool is_empty() {
    const std::int64_t id = database_.number("PRAGMA application_id");
    const std::int64_t version = database_.number("PRAGMA user_version");
    if (id == 0 && database_.number("SELECT count(*) FROM sqlite_master") == 0) return true;
    if (id != application_id)
      throw Error(ErrorCode::invalid_argument, concat(database_.name(), " is a database of some other program"));
    if (version != layout_version) throw of_later_version(database_.name(), concat(version));
    return false;
  }

  /// One that has expired lasts until somebody ends it, which is what frees its shards.
  bool is_alive(LeaseId lease) { return database_.number("SELECT 1 FROM leases WHERE id = ?", lease) == 1; }

  void end_expired() {
    database_.run("DELETE FROM leases WHERE boot != ? OR expires < ?", boot_, time_since_boot().count());
  }

  SqliteDatabase database_;
  const std::string boot_ = boot_id();
};

}  // namespace

std::unique_ptr<Store> open_sqlite(const std::string& file) { return std::make_unique<SqliteStore>(file); }

}  // namespace askbus::cluster
