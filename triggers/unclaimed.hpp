// The objects of a `dynamic_join` that wait for an expectation, and how expectations match them.
#pragma once

#include <sakia/trigger.hpp>
#include "triggers/by_key.hpp"
#include "triggers/label_queues.hpp"
#include "triggers/state.hpp"

#include <array>
#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// Which of an object's names an expectation looks at.
struct Match {
  bool group = false;
  bool key = false;

  [[nodiscard]] std::size_t index() const { return (group ? 1 : 0) + (key ? 2 : 0); }
  [[nodiscard]] Label label(std::string_view group_name, std::string_view key_name) const {
    return {group ? group_name : "", key ? key_name : ""};
  }
};

inline constexpr std::array all_matches{Match{false, false}, Match{true, false}, Match{false, true},
                                        Match{true, true}};

/// Finds the oldest match in constant time. It builds an index when it is first asked that way.
class Unclaimed {
 public:
  struct Waiting {
    ObjectId id{};
    std::string group;
    std::string key;
    std::array<QueuePlace, all_matches.size()> places{};  ///< In the indexes that exist.

    MSGPACK_DEFINE(id, group, key)
  };
  using Objects = std::list<Waiting>;  ///< Oldest first.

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
    const auto added = objects_.insert(objects_.end(), {object.id, object.group, object.key});
    for (const Match match : all_matches) {
      if (indexes_[match.index()]) enter(match, added);
    }
  }

  std::optional<KeyedObject> take_oldest(Match match, const Label& label) {
    const auto oldest = find_oldest(match, label);
    if (oldest == objects_.end()) return std::nullopt;
    for (const Match each : all_matches) {
      if (auto& index = indexes_[each.index()]) index->erase(oldest->places[each.index()]);
    }
    KeyedObject taken{std::move(oldest->key), oldest->id};
    objects_.erase(oldest);
    return taken;
  }

 private:
  void enter(Match match, Objects::iterator object) {
    object->places[match.index()] =
        indexes_[match.index()]->push(match.label(object->group, object->key), object);
  }

  Objects::iterator find_oldest(Match match, const Label& label) {
    if (objects_.empty() || (!match.group && !match.key)) return objects_.begin();
    auto& index = indexes_[match.index()];
    if (!index) {
      index.emplace();
      for (auto object = objects_.begin(); object != objects_.end(); ++object) enter(match, object);
    }
    const std::optional<QueuePlace> found = index->oldest(label);
    return found ? (*index)[*found] : objects_.end();
  }

  Objects objects_;
  /// They view `objects_`.
  std::array<std::optional<LabelQueues<Objects::iterator>>, all_matches.size()> indexes_;
};

}  // namespace sakia::impl
