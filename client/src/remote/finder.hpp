#pragma once

#include <list>
#include <set>

#include "remote/line.hpp"
#include "remote/links.hpp"

namespace askbus::remote {

/// Works out which incarnation an alias means, by dialling its address or asking the brokers. It belongs to the
/// poll loop.
class Finder {
 public:
  using Found = std::function<void(const std::shared_ptr<Alias>&, std::string_view name, std::uint64_t incarnation)>;

  /// An env that an alias fits, and that this one has a session with.
  struct Acquaintance {
    std::uint64_t incarnation;
    bool in_contact;
  };
  using Recall = std::function<std::optional<Acquaintance>(const EnvId&)>;

  Finder(Links& links, const EnvOptions& options, Found found, Recall recall)
      : links_(links), options_(options), found_(std::move(found)), recall_(std::move(recall)) {}

  void seek(std::shared_ptr<Alias> alias, TimePoint now);
  void take_presence(LinkId broker, const wire::Presence& presence, TimePoint now);

  /// Also to be called when a link has come up or gone down. Returns when to call it next.
  TimePoint review(TimePoint now);

  void ask_again() { next_question_ = {}; }

  /// Keeps `token` until the searches that are on now have ended.
  void keep_until_found(const std::shared_ptr<void>& token);

  [[nodiscard]] bool idle() const { return searches_.empty(); }
  void give_up(const Error& why);

 private:
  struct Search {
    std::shared_ptr<Alias> alias;
    TimePoint began;
    std::set<LinkId> answered = {};
    std::set<LinkId> denied = {};
    bool forbidden = false;  ///< One of those did so by its rules.
    std::vector<std::shared_ptr<void>> tokens = {};
  };

  // Each returns whether the search has ended.
  bool advance(Search& search, TimePoint now);
  bool advance_by_address(Search& search, TimePoint now);
  bool advance_by_name(Search& search, TimePoint now);
  bool fall_back_on(const Acquaintance& known, const Search& search);
  bool keep_trying(const Search& search, const std::string& trouble, TimePoint now) const;

  void ask_brokers(const Search& search);

  Links& links_;
  const EnvOptions& options_;
  Found found_;
  Recall recall_;
  std::list<Search> searches_;
  TimePoint next_question_;
};

}  // namespace askbus::remote
