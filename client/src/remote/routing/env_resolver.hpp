#pragma once

#include <list>
#include <set>

#include "exec/gate.hpp"
#include "remote/outbound/resolve_queue.hpp"
#include "remote/routing/links.hpp"

namespace askbus::detail {

/// Works out which incarnation a name means, by dialling its address or asking the brokers. It belongs to the
/// poll loop.
class EnvResolver {
 public:
  using Found =
      std::function<void(const std::shared_ptr<UnresolvedEnv>&, std::string_view name, std::uint64_t incarnation)>;

  /// An env that a name fits, and that this one has a session with.
  struct KnownEnv {
    std::uint64_t incarnation;
    bool in_contact;
  };
  using Recall = std::function<std::optional<KnownEnv>(const EnvId&)>;

  EnvResolver(Links& links, const EnvOptions& options, Found found, Recall recall)
      : links_(links), options_(options), found_(std::move(found)), recall_(std::move(recall)) {}

  void seek(std::shared_ptr<UnresolvedEnv> unresolved, TimePoint now);
  void take_presence(LinkId broker, const wire::Presence& presence, TimePoint now);

  /// Also to be called when a link has come up or gone down. Returns when to call it next.
  TimePoint review(TimePoint now);

  void ask_again() { next_question_ = {}; }

  /// Holds the gate until the searches that are on now have ended.
  void hold_until_found(const Gate::Holder& gate);

  [[nodiscard]] bool idle() const { return searches_.empty(); }
  void give_up(const Error& why);

 private:
  struct Search {
    std::shared_ptr<UnresolvedEnv> unresolved;
    TimePoint began;
    std::set<LinkId> answered = {};
    std::set<LinkId> denied = {};
    bool forbidden = false;  ///< One of those did so by its rules.
    std::vector<Gate::Holder> gates = {};
  };

  // Each returns whether the search has ended.
  bool advance(Search& search, TimePoint now);
  bool advance_by_address(Search& search, TimePoint now);
  bool advance_by_name(Search& search, TimePoint now);
  bool fall_back_on(const KnownEnv& known, const Search& search);
  bool keep_trying(const Search& search, const std::string& trouble, TimePoint now) const;

  void ask_brokers(const Search& search);

  Links& links_;
  const EnvOptions& options_;
  Found found_;
  Recall recall_;
  std::list<Search> searches_;
  TimePoint next_question_;
};

}  // namespace askbus::detail
