// The store for many machines. docs/entities.md has its layout.
#include <charconv>

#include "store.hpp"
#include "stores/etcd_client.hpp"
#include "text.hpp"

namespace askbus::cluster {
namespace {

using nlohmann::json;

/// etcd takes 128 operations in a transaction, by default.
constexpr std::size_t most_operations = 127;

/// The gateway writes 64 bits as text, and leaves out what is 0.
std::int64_t number_in(const json& object, const char* name) {
  const std::string text = object.value(name, "0");
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

json range_of(std::string prefix) {
  const std::string first = to_base64(prefix);
  ++prefix.back();
  return {{"key", first}, {"range_end", to_base64(prefix)}};
}

json put(const std::string& key, std::string_view value, LeaseId lease = 0) {
  return {{"request_put", {{"key", to_base64(key)}, {"value", to_base64(value)}, {"lease", concat(lease)}}}};
}

/// A key that is not there has revision 0.
json has_revision(const std::string& key, std::uint64_t revision) {
  return {{"key", to_base64(key)}, {"target", "MOD"}, {"result", "EQUAL"}, {"mod_revision", concat(revision)}};
}

/// As text that sorts as the number does.
std::string in_order(std::uint64_t number) {
  const std::string digits = concat(number);
  return std::string(20 - digits.size(), '0') + digits;
}

class EtcdStore final : public Store {
 public:
  EtcdStore(std::string_view members, std::string prefix, const ClusterOptions& options, bool insecure)
      : client_(members, options, insecure), prefix_(std::move(prefix)) {
    guarded([this] { check_layout(); });
  }

  LeaseId grant(Duration time) override {
    return guarded([&] {
      const LeaseId lease = number_in(
          client_.call("lease/grant", {{"TTL", std::chrono::ceil<std::chrono::seconds>(time).count()}}), "ID");
      if (!transact(json::array(), json::array({put(fence_of(lease), in_order(0), lease)})))
        throw Error(ErrorCode::unreachable, concat(client_.name(), ": a lease has ended at once"));
      return lease;
    });
  }

  // A leader that has been deposed may still renew a lease, but cannot answer a read.
  bool renew(LeaseId lease, Duration /*time*/) override {
    return guarded([&] {
      const json renewed = client_.call("lease/keepalive", {{"ID", concat(lease)}});
      if (renewed.is_null() || number_in(renewed.at("result"), "TTL") <= 0) return false;
      return client_.call("kv/range", {{"key", to_base64(fence_of(lease))}}).contains("kvs");
    });
  }

  void revoke(LeaseId lease) override {
    guarded([&] { client_.call("lease/revoke", {{"ID", concat(lease)}}); });
  }

  void offer(LeaseId lease, std::string_view service, const std::optional<Offer>& offer) override {
    const std::string key = concat(folder_of(service), "hosts/", lease);
    const json change = offer ? put(key, concat(offer->is_reachable ? "+" : "-", offer->env), lease)
                              : json{{"request_delete_range", {{"key", to_base64(key)}}}};
    guarded([&] { transact(json::array(), json::array({change})); });
  }

  Topology read(std::string_view service) override {
    return guarded([&] {
      Topology topology;
      const std::string folder = folder_of(service);
      const json found = client_.call("kv/range", range_of(folder));
      for (const json& entry : found.value("kvs", json::array())) {
        const std::string name = from_base64(entry.value("key", "")).substr(folder.size());
        const std::string value = from_base64(entry.value("value", ""));
        const LeaseId lease = number_in(entry, "lease");
        if (name.starts_with("hosts/") && !value.empty())
          topology.offers[lease] = {value.substr(1), value.front() == '+'};
        if (name.starts_with("shards/"))
          topology.holders[std::stoul(name.substr(name.find('/') + 1))] = {
              lease, static_cast<std::uint64_t>(number_in(entry, "mod_revision"))};
      }
      return topology;
    });
  }

  void claim(LeaseId lease, std::string_view service, std::span<const std::size_t> shards) override {
    std::vector<Release> absent;  // A key that is not there has revision 0.
    for (const std::size_t shard : shards) absent.push_back({shard, 0});
    change_shards(service, absent, [&](const std::string& key) { return put(key, "", lease); });
  }

  void release(std::string_view service, std::span<const Release> shards) override {
    change_shards(service, shards,
                  [](const std::string& key) { return json{{"request_delete_range", {{"key", to_base64(key)}}}}; });
  }

  [[nodiscard]] std::size_t most_rows() const override { return most_operations; }

  std::vector<std::optional<std::string>> load(std::span<const Row> rows) override {
    return guarded([&] {
      json reads = json::array();
      for (const Row& row : rows) reads.push_back({{"request_range", {{"key", to_base64(key_of(row))}}}});
      const json answer = client_.call("kv/txn", {{"success", std::move(reads)}});
      std::vector<std::optional<std::string>> states;
      for (std::size_t index = 0; index < rows.size(); ++index) {
        const json& found = answer.at("responses").at(index).at("response_range");
        states.push_back(found.contains("kvs") ? std::optional(from_base64(found["kvs"].at(0).value("value", "")))
                                               : std::nullopt);
      }
      return states;
    });
  }

  // The fence goes with its lease, and counts the attempts, so that one that was held up on its way comes too late.
  bool commit(LeaseId lease, std::span<const Row> rows) override {
    const std::string fence = fence_of(lease);
    const std::string attempt = in_order(++attempts_);
    json writes = json::array({put(fence, attempt, lease)});
    for (const Row& row : rows) writes.push_back(put(key_of(row), row.state));
    const json is_earlier{
        {"key", to_base64(fence)}, {"target", "VALUE"}, {"result", "LESS"}, {"value", to_base64(attempt)}};
    if (guarded([&] { return transact(json::array({is_earlier}), std::move(writes)); })) return true;
    // libcurl sends a request again if its connection turns out to have closed, so this one may have come twice.
    return guarded([&] {
      const json found = client_.call("kv/range", {{"key", to_base64(fence)}});
      return found.contains("kvs") && from_base64(found["kvs"].at(0).value("value", "")) == attempt;
    });
  }

 private:
  /// For what reads etcd's JSON.
  template <class Function>
  std::invoke_result_t<Function> guarded(const Function& function) {
    try {
      return function();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& problem) {
      throw Error(ErrorCode::unreachable,
                  concat(client_.name(), ": its answer is malformed: ", printable(problem.what())));
    }
  }

  void check_layout() {
    const std::string key = prefix_ + "layout";
    json nothing_there = range_of(prefix_);
    nothing_there.update({{"target", "MOD"}, {"result", "EQUAL"}, {"mod_revision", "0"}});
    const auto layout = [&] { return client_.call("kv/range", {{"key", to_base64(key)}}); };
    if (!layout().contains("kvs"))
      transact(json::array({nothing_there}), json::array({put(key, concat("askbus ", layout_version))}));
    const json found = layout();
    const std::string text = found.contains("kvs") ? from_base64(found["kvs"].at(0).value("value", "")) : "";
    const std::string store = concat(quote(prefix_), " in ", client_.name());
    if (!text.starts_with("askbus "))
      throw Error(
          ErrorCode::invalid_argument,
          concat(store, " has keys of some other program. Choose another prefix, as in etcd://HOST:PORT/PREFIX"));
    if (const std::string version = text.substr(text.find(' ') + 1); version != concat(layout_version))
      throw of_later_version(store, printable(version));
  }

  /// Returns whether the conditions held, and any lease was there.
  bool transact(json conditions, json operations) {
    const json answer =
        client_.call("kv/txn", {{"compare", std::move(conditions)}, {"success", std::move(operations)}});
    return !answer.is_null() && answer.value("succeeded", false);
  }

  template <class Change>
  void change_shards(std::string_view service, std::span<const Release> shards, const Change& change) {
    for (std::size_t first = 0; first < shards.size(); first += most_operations) {
      json conditions = json::array();
      json changes = json::array();
      for (const Release& each : shards.subspan(first, std::min(most_operations, shards.size() - first))) {
        const std::string key = concat(folder_of(service), "shards/", each.shard);
        conditions.push_back(has_revision(key, each.token));
        changes.push_back(change(key));
      }
      guarded([&] { transact(std::move(conditions), std::move(changes)); });
    }
  }

  [[nodiscard]] std::string fence_of(LeaseId lease) const { return concat(prefix_, "leases/", lease); }
  [[nodiscard]] std::string folder_of(std::string_view service) const {
    return concat(prefix_, "services/", service, "/");
  }
  [[nodiscard]] std::string key_of(const Row& row) const {
    return concat(prefix_, "entities/", row.service, "/", row.key);
  }

  EtcdClient client_;
  const std::string prefix_;
  std::uint64_t attempts_ = 0;
};

}  // namespace

std::unique_ptr<Store> open_etcd(const ClusterOptions& options, bool insecure) {
  const std::string_view rest = std::string_view(options.store).substr(etcd_scheme.size());
  const std::size_t slash = std::min(rest.find('/'), rest.size());
  std::string prefix(rest.size() > slash + 1 ? rest.substr(slash) : "/askbus");
  if (!prefix.ends_with('/')) prefix += '/';
  return std::make_unique<EtcdStore>(rest.substr(0, slash), std::move(prefix), options, insecure);
}

}  // namespace askbus::cluster
