// The objects of a `dynamic_join` that wait for an expectation, and how expectations match them.
#pragma once

#include <sakia/trigger.hpp>
#include "triggers/by_key.hpp"
#include "triggers/state.hpp"

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// An entry of an index, in which those of the same group and key stand together, oldest first.
struct Label {
  std::string_view group;
  std::string_view key;
  std::uint64_t serial = 0;

  [[nodiscard]] bool same_names(const Label& other) const {
    return group == other.group && key == other.key;
  }
  friend auto operator<=>(const Label&, const Label&) = default;
};

/// Which of an object's names an expectation looks at.
struct Match {
  bool group = false;
  bool key = false;

  [[nodiscard]] std::size_t index() const { return (group ? 1 : 0) + (key ? 2 : 0); }
  [[nodiscard]] Label label(std::string_view group_name, std::string_view key_name,
                            std::uint64_t serial) const {
    return {group ? group_name : "", key ? key_name : "", serial};
  }
};

inline constexpr std::array all_matches{Match{false, false}, Match{true, false}, Match{false, true},
                                        Match{true, true}};

/// Finds the oldest match in logarithmic time. It builds an index when it is first asked that way.
class Unclaimed {
 public:
  struct Names {
    std::string group;
    std::string key;

    MSGPACK_DEFINE(group, key)
  };
  using Objects = std::map<ObjectId, Names>;

  Unclaimed() = default;
  Unclaimed(const Unclaimed&) = delete;
  Unclaimed& operator=(const Unclaimed&) = delete;

  [[nodiscard]] std::size_t size() const { return objects_.size(); }
  [[nodiscard]] const Objects& objects() const { return objects_; }

  void reset(Objects objects) {
    indexes_ = {};
    objects_ = std::move(objects);
  }

  void add(const ObjectRef& object) {
    const auto added =
        objects_.emplace_hint(objects_.end(), object.id, Names{object.group, object.key});
    for (const Match match : all_matches) {
      if (auto& index = indexes_[match.index()]) index->insert(index->end(), label(match, *added));
    }
  }

  std::optional<KeyedObject> take_oldest(Match match, std::string_view group,
                                         std::string_view key) {
    const auto oldest = find_oldest(match, match.label(group, key, 0));
    if (oldest == objects_.end()) return std::nullopt;
    for (const Match each : all_matches) {
      if (auto& index = indexes_[each.index()]) index->erase(label(each, *oldest));
    }
    KeyedObject taken{std::move(oldest->second.key), oldest->first};
    objects_.erase(oldest);
    return taken;
  }

 private:
  static Label label(Match match, const Objects::value_type& object) {
    return match.label(object.second.group, object.second.key,
                       static_cast<std::uint64_t>(object.first));
  }

  Objects::iterator find_oldest(Match match, const Label& wanted) {
    if (objects_.empty() || (!match.group && !match.key)) return objects_.begin();
    auto& index = indexes_[match.index()];
    if (!index) {
      index.emplace();
      for (const auto& object : objects_) index->insert(index->end(), label(match, object));
    }
    const auto found = index->lower_bound(wanted);
    if (found == index->end() || !found->same_names(wanted)) return objects_.end();
    return objects_.find(ObjectId{found->serial});
  }

  Objects objects_;
  std::array<std::optional<std::set<Label>>, all_matches.size()> indexes_;  ///< View `objects_`.
};

}  // namespace sakia::impl
