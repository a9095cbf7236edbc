#pragma once

#include <map>
#include <set>

#include "link.hpp"

namespace askbus::broker {

/// Names a listing within one broker. Never reused.
using Serial = std::uint64_t;

/// That an env has joined a service or a topic, or follows one.
struct Listing {
  /// Only a topic's listing outlasts the reconnect grace.
  enum class State : std::uint8_t {
    live,
    overdue,  ///< Its link broke more than the grace ago.
    dormant,  ///< A join whose env has been silent past its timeout. Followers are not told of it.
  };

  std::string env;
  std::uint64_t incarnation = 0;
  Rights rights;
  LinkId link{};  ///< That it was last told on.
  std::uint64_t id = 0;
  wire::GroupKind kind = wire::GroupKind::service;
  std::string name;
  bool joins = false;
  State state = State::live;

  // The rest is for a join.
  wire::Buffer member = {};  ///< As followers are told of it, but for its age.
  TimePoint entered = {};
  TimePoint completed = never;
  std::uint64_t term = 0;
  std::size_t awaited = 0;  ///< Envs that have yet to say that they heard of it.

  /// Appends the join to the payload of a Members.
  void write_member(wire::Buffer& payload, TimePoint now) const;
};

/// A broker's listings, by serial and by group.
class ListingTable {
 public:
  /// Throws overloaded if its env follows that group too often.
  Serial add(Listing listing);
  void remove(Serial serial);

  [[nodiscard]] Listing* find(Serial serial);
  [[nodiscard]] Listing& at(Serial serial) { return listings_.at(serial); }
  [[nodiscard]] const std::map<Serial, Listing>& all() const { return listings_; }

  /// The joins that a follower of that group is told of, and the follows that are told of a join.
  [[nodiscard]] std::vector<Serial> joins_of(wire::GroupKind kind, const std::string& name) const;
  [[nodiscard]] std::vector<Serial> follows_of(const Listing& join) const;

 private:
  struct Group {
    std::set<Serial> joins;
    std::set<Serial> follows;
  };
  using Groups = std::map<std::string, Group>;
  using Following = std::tuple<std::string, wire::GroupKind, std::string>;  // An env, and a group.

  Groups& groups_of(const Listing& listing);

  Serial last_serial_ = 0;
  std::map<Serial, Listing> listings_;
  Groups services_;
  Groups topics_;
  Groups patterns_;
  std::map<Following, std::size_t> follows_;
};

}  // namespace askbus::broker
