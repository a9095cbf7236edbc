// What every store must do, and what each does with what it finds.
#include <gmock/gmock.h>

#include "cluster/counter.hpp"
#include "cluster/stores.hpp"
#include "lease.hpp"
#include "placement.hpp"
#include "stores/sqlite_database.hpp"
#include "support/errors.hpp"
#include "support/routes.hpp"
#include "system/programs.hpp"

namespace askbus::test::entities::store_test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using cluster::LeaseId;
using cluster::Store;
using testing::ElementsAre;
using testing::IsEmpty;

class Stores : public testing::TestWithParam<Engine> {
 protected:
  void claim(LeaseId lease, std::size_t shard) { store->claim(lease, "s", std::array{shard}); }
  Store::Holder holder(std::size_t shard = 0) { return store->read("s").holders.at(shard); }
  bool commit(LeaseId lease, std::string_view key, std::string_view state) {
    return store->commit(lease, std::array{Store::Row{"s", key, state}});
  }
  std::optional<std::string> load(std::string_view key, std::string_view service = "s") {
    return store->load(std::array{Store::Row{service, key}}).at(0);
  }

  AnyStore any{GetParam()};
  std::unique_ptr<Store> store = any.open();
  LeaseId one = store->grant(100s);
  LeaseId other = store->grant(100s);
};

INSTANTIATE_TEST_SUITE_P(, Stores, testing::Values(Engine::sqlite, Engine::etcd), testing::PrintToStringParamName());

TEST_P(Stores, GiveAShardToOneLeaseAtATimeWithATokenThatOnlyRises) {
  claim(one, 0);
  claim(other, 0);
  const Store::Holder first = holder();
  EXPECT_EQ(first.lease, one);

  store->release("s", std::array{Store::Release{0, first.token}});
  claim(one, 0);
  const Store::Holder second = holder();
  EXPECT_GT(second.token, first.token);
  store->release("s", std::array{Store::Release{0, first.token}});
  claim(other, 0);
  EXPECT_EQ(holder().token, second.token);

  store->release("s", std::array{Store::Release{0, second.token}});
  claim(other, 0);
  EXPECT_EQ(holder().lease, other);
  EXPECT_GT(holder().token, second.token);
  EXPECT_THAT(store->read("s2").holders, IsEmpty());
}

TEST_P(Stores, EndOffersShardsAndTheRightToWriteWithTheirLease) {
  store->offer(one, "s", Store::Offer{"a", false});
  store->offer(other, "s", Store::Offer{"b"});
  store->offer(other, "s", std::nullopt);
  std::vector<std::size_t> all;
  while (all.size() < cluster::entity_shards) all.push_back(all.size());
  store->claim(one, "s", all);
  EXPECT_THAT(any.open()->read("s").offers, ElementsAre(testing::Pair(one, Store::Offer{"a", false})));
  EXPECT_EQ(store->read("s").holders.size(), all.size());
  EXPECT_TRUE(commit(one, "k", "kept"));
  EXPECT_TRUE(store->renew(one, 100s));

  store->revoke(one);
  store->revoke(one);
  EXPECT_FALSE(store->renew(one, 100s));
  EXPECT_FALSE(commit(one, "k", "stale"));
  claim(one, 0);
  store->offer(one, "s", Store::Offer{"a"});
  EXPECT_THAT(store->read("s").offers, IsEmpty());
  EXPECT_THAT(store->read("s").holders, IsEmpty());
  EXPECT_EQ(load("k"), "kept");
}

TEST_P(Stores, EndALeaseThatIsNotRenewedAndNoSooner) {
  const Duration began = cluster::time_since_boot();
  const LeaseId brief = store->grant(2s);
  claim(brief, 0);
  wait_until([&] { return store->renew(one, 100s) && store->read("s").holders.empty(); });
  EXPECT_GE(cluster::time_since_boot() - began, 2s);
  EXPECT_FALSE(commit(brief, "k", "stale"));
}

TEST_P(Stores, KeepAnyKeyApartFromEveryOtherAndStateOfTheLargestSize) {
  const std::vector keys{""s,         "a"s,
                         "A"s,        "a\0b"s,
                         "a/b"s,      "1"s,
                         "1.0"s,      "'); DROP TABLE entities; --"s,
                         "\"\xff\n"s, std::string(255, 'k')};
  for (const std::string& key : keys) ASSERT_TRUE(commit(one, key, key + "\0!"s));
  for (const std::string& key : keys) EXPECT_EQ(load(key), key + "\0!"s);
  EXPECT_EQ(load("a", "s2"), std::nullopt);
  const std::string large = noise(max_state_size);
  ASSERT_TRUE(commit(one, "a", large));
  EXPECT_TRUE(load("a") == large);
}

TEST_P(Stores, TakeAsManyRowsAsTheySay) {
  std::deque<std::string> keys;
  std::vector<Store::Row> rows;
  while (rows.size() < store->most_rows())
    rows.push_back({"s", keys.emplace_back(concat(std::string(240, 'k'), rows.size())), keys.back()});
  ASSERT_TRUE(store->commit(one, rows));
  EXPECT_THAT(store->load(rows), testing::ElementsAreArray(keys));
}

std::uint64_t read_leo(const ClusterOptions& options) {
  RpcEnv env({.connect_timeout = Process::patience, .log = no_log});
  Cluster cluster(env, options);
  cluster.host<Counter>("counters");
  return env.select("cluster://default/counters").with_key("leo").ask<Add>(0U, 0U).get().value;
}

// What is here is never changed: later versions must open it.
TEST(Layout1, OfSqliteOpens) {
  const Scratch scratch;
  cluster::SqliteDatabase(scratch / "1.db").run_script(R"(
    CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, boot TEXT NOT NULL, expires INTEGER NOT NULL);
    CREATE TABLE offers (service TEXT, lease INTEGER REFERENCES leases ON DELETE CASCADE, env TEXT NOT NULL,
                         reachable INTEGER NOT NULL, PRIMARY KEY (service, lease));
    CREATE TABLE shards (token INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT NOT NULL, shard INTEGER NOT NULL,
                         lease INTEGER NOT NULL REFERENCES leases ON DELETE CASCADE, UNIQUE (service, shard));
    CREATE TABLE entities (service TEXT NOT NULL, key TEXT NOT NULL, state BLOB NOT NULL, UNIQUE (service, key));
    INSERT INTO leases VALUES (1, 'an earlier boot', 9000000000000000000);
    INSERT INTO offers VALUES ('counters', 1, 'old', 1);
    INSERT INTO entities VALUES ('counters', 'leo', x'82a576616c75652aa770616464696e67a0');
    PRAGMA application_id = 1634954082;
    PRAGMA user_version = 1;)");
  EXPECT_EQ(read_leo({.store = scratch / "1.db"}), 42U);
}

TEST(Layout1, OfEtcdOpens) {
  const Etcd etcd;
  etcd.put("/askbus/layout", "askbus 1");
  etcd.put("/askbus/entities/counters/leo", "\x82\xa5value\x2a\xa7padding\xa0");
  EXPECT_EQ(read_leo({.store = etcd.uri()}), 42U);
  EXPECT_EQ(read_leo({.store = etcd.uri() + "/another"}), 0U);
}

TEST(Layout1, HasTheSameShardsAndOwnersInEveryVersion) {
  const Store::Topology hosts{.offers = {{1, {"a"}}, {2, {"b"}}, {3, {"c"}}}};
  std::string owners;
  for (std::size_t shard = 0; shard < 16; ++shard) owners += concat(cluster::preferred_host(hosts, "players", shard));
  EXPECT_EQ(concat(stable_hash("leo") % cluster::entity_shards, " ", owners), "182 3311313332112211");
}

TEST(AStore, ThatIsSomeOtherFileOrOfALaterVersionIsRefusedAndLeftAsItIs) {
  const Scratch scratch;
  scratch.write("notes.txt", std::string(200, 'n'));
  cluster::SqliteDatabase(scratch / "other.db").run_script("CREATE TABLE t (x)");
  cluster::SqliteDatabase(scratch / "later.db")
      .run_script("CREATE TABLE t (x); PRAGMA application_id = 1634954082; PRAGMA user_version = 2");
  for (const auto& [file, cause] : std::map<std::string, std::string>{{"notes.txt", "not a database"},
                                                                      {"other.db", "some other program"},
                                                                      {"later.db", "layout 2, from a later askbus"}}) {
    const std::string before = scratch.read(file);
    const std::string path = scratch / file;
    EXPECT_TRUE(throws([&] { return read_leo({.store = path}); }, ErrorCode::invalid_argument, {file, cause}));
    EXPECT_EQ(scratch.read(file), before);
  }
  EXPECT_EQ(scratch.names().size(), 3U);
  EXPECT_TRUE(throws([&] { return read_leo({.store = scratch / "no/such.db"}); }, ErrorCode::invalid_argument,
                     {"No such file"}));
  EXPECT_TRUE(
      throws([&] { return read_leo({.store = "redis://a:1"}); }, ErrorCode::invalid_argument, {"etcd://HOST:PORT"}));
}

TEST(AStore, InEtcdThatIsNotAskbussOrOfALaterVersionIsRefusedAndLeftAsItIs) {
  const Etcd etcd;
  etcd.put("/theirs/key", "value");
  etcd.put("/later/layout", "askbus 2");
  const auto revision = [&] { return etcd.call("kv/range", {{"key", "eA=="}})["header"]["revision"]; };
  const nlohmann::json before = revision();
  EXPECT_TRUE(throws([&] { return read_leo({.store = etcd.uri() + "/theirs"}); }, ErrorCode::invalid_argument,
                     {"some other program"}));
  EXPECT_TRUE(
      throws([&] { return read_leo({.store = etcd.uri() + "/later/"}); }, ErrorCode::invalid_argument, {"layout 2"}));
  EXPECT_EQ(revision(), before);
}

TEST(AStore, ThatIsNotThereIsNamedAfterConnectTimeout) {
  RpcEnv env({.connect_timeout = 100ms});
  const std::string address = free_address();
  EXPECT_TRUE(throws([&] { Cluster(env, {.store = "etcd://" + address}); }, ErrorCode::unreachable, {address}));
}

TEST(AStore, BeyondLoopbackNeedsTls) {
  EXPECT_THAT(
      run({"unshare", "--net", "--map-root-user", "bash", "-c",
           R"(ip link set lo up; "$0" --listen 127.0.0.1:7450 2>/dev/null & "$@"; status=$?; kill $!; exit $status)",
           program("askbus-broker"), program("entity-host"), "h", "etcd://192.0.2.1:2379", "5", "/dev/null"}),
      fails(1, "beyond loopback"));
}

TEST(AStore, InEtcdIsReachedOverTlsWithACertificateAndAUser) {
  const Scratch scratch;
  const std::string host = HostPort::parse(free_address()).host;
  for (const std::string name : {"good", "stranger"}) {
    ASSERT_EQ(run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                   "-subj", "/O=" + name, "-addext", "subjectAltName=IP:" + host, "-keyout", scratch / (name + ".key"),
                   "-out", scratch / name})
                  .status,
              0);
  }
  const Etcd etcd(1,
                  {"--cert-file=" + scratch / "good", "--key-file=" + scratch / "good.key", "--client-cert-auth",
                   "--trusted-ca-file=" + scratch / "good", "--bcrypt-cost=4"},
                  "https://");
  ClusterOptions options{.store = etcd.uri(),
                         .ca_file = scratch / "good",
                         .cert_file = scratch / "good",
                         .key_file = scratch / "good.key"};
  etcd.call("auth/user/add", {{"name", "root"}, {"password", "s3\"cret"}}, 0, options);
  etcd.call("auth/user/grant", {{"user", "root"}, {"role", "root"}}, 0, options);
  etcd.call("auth/enable", nlohmann::json::object(), 0, options);

  EXPECT_TRUE(throws([&] { return read_leo(options); }, ErrorCode::denied, {"user name"}));
  options.user = "root";
  options.password = "wrong";
  EXPECT_TRUE(throws([&] { return read_leo(options); }, ErrorCode::denied, {"authentication failed"}));
  options.password = "s3\"cret";
  EXPECT_EQ(read_leo(options), 0U);
  options.ca_file = scratch / "stranger";
  EXPECT_TRUE(throws([&] { return read_leo(options); }, ErrorCode::denied, {"certificate"}));
}

}  // namespace
}  // namespace askbus::test::entities::store_test
