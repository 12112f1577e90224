#pragma once

#include <sakia/trigger.hpp>
#include "core/text.hpp"
#include "triggers/by_key.hpp"
#include "triggers/label_queues.hpp"
#include "triggers/state.hpp"
#include "triggers/unclaimed.hpp"
#include "triggers/wording.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Fires once for each expectation. An object goes to the oldest expectation that still needs it,
/// and a new expectation takes the oldest objects that nobody has claimed. So who gets what does
/// not depend on whether objects come before or after, and no join waits for an unrelated one.
class DynamicJoin final : public Trigger {
 public:
  DynamicJoin() = default;
  DynamicJoin(const DynamicJoin&) = delete;
  DynamicJoin& operator=(const DynamicJoin&) = delete;

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    const auto [join, need] = ownership_controller(object);
    if (join == joins_.end()) return unclaimed_.add(object);
    Join& state = join->second;
    state.claimed.push_back({object.key, object.id});
    if (!state.keys.empty() || state.lacks() == 0) needs_[state.match().index()].erase(need);
    fire_if_full(join, ctx);
  }

  void on_expect(const Expectation& expectation, TriggerContext& ctx) override {
    const auto join = joins_.emplace_hint(
        joins_.end(), next_serial_++, Join{expectation.count, expectation.keys, expectation.group});
    Join& state = join->second;
    const auto claim = [&](std::string_view key) {
      auto object = unclaimed_.take_oldest(state.match(), state.label(key));
      if (object) state.claimed.push_back(std::move(*object));
      return object.has_value();
    };
    if (state.keys.empty()) {
      while (state.lacks() > 0 && claim("")) {
      }
      if (state.lacks() > 0) add_need(join, "");
    }
    for (const std::string& key : state.keys) {
      if (!claim(key)) add_need(join, key);
    }
    fire_if_full(join, ctx);
  }

  [[nodiscard]] std::string waiting_for() const override {
    if (joins_.empty()) {
      const std::size_t left = unclaimed_.size();
      return left == 0 ? "" : "a call of expect that takes its " + counted(left, "object");
    }
    const Join& join = joins_.begin()->second;
    std::string text = join.keys.empty()
                           ? counted(join.lacks(), "more object") + " of the " +
                                 std::to_string(join.count) + " expected"
                           : name_keys(join.missing_keys(most_keys_shown), join.lacks());
    if (join.group) text += " in the group " + quote(*join.group);
    if (joins_.size() > 1) text += ", and has " + counted(joins_.size() - 1, "more open join");
    return text;
  }

  [[nodiscard]] std::string save() const override {
    return save_state(version, next_serial_, joins_, unclaimed_.objects());
  }

  void restore(std::string_view saved) override {
    Unclaimed::Objects objects;
    restore_state(saved, version, next_serial_, joins_, objects);
    unclaimed_.reset(std::move(objects));
    needs_ = {};
    for (auto join = joins_.begin(); join != joins_.end(); ++join) {
      const Join& state = join->second;
      const std::vector<std::string_view> missing = state.missing_keys(state.keys.size());
      const bool agrees = state.keys.empty() || missing.size() == state.lacks();
      if (state.claimed.size() >= state.count || !agrees) {
        throw Error{"the saved state of the join is damaged"};
      }
      if (state.keys.empty()) add_need(join, "");
      for (const std::string_view key : missing) add_need(join, key);
    }
  }

 private:
  static constexpr char version = 1;

  struct Join {
    std::size_t count = 0;
    std::vector<std::string> keys;
    std::optional<std::string> group;
    std::vector<KeyedObject> claimed{};

    [[nodiscard]] Match match() const { return {.group = group.has_value(), .key = !keys.empty()}; }
    [[nodiscard]] std::size_t lacks() const { return count - claimed.size(); }
    [[nodiscard]] Label label(std::string_view key) const {
      return match().label(group ? *group : std::string_view{}, key);
    }

    /// Views of `keys`, at most that many.
    [[nodiscard]] std::vector<std::string_view> missing_keys(std::size_t most) const {
      std::unordered_map<std::string_view, std::size_t> come;
      for (const KeyedObject& object : claimed) ++come[object.key];
      std::vector<std::string_view> missing;
      for (auto key = keys.begin(); key != keys.end() && missing.size() < most; ++key) {
        if (const auto found = come.find(*key); found != come.end() && found->second > 0) {
          --found->second;
        } else {
          missing.emplace_back(*key);
        }
      }
      return missing;
    }

    MSGPACK_DEFINE(count, keys, group, claimed)
  };
  using Joins = std::map<std::uint64_t, Join>;

  /// `key` must be the join's own string, since `needs_` keeps a view of it.
  void add_need(Joins::iterator join, std::string_view key) {
    needs_[join->second.match().index()].push(join->second.label(key), join);
  }

  /// The oldest join that needs `object`, and the place of that need.
  std::pair<Joins::iterator, QueuePlace> ownership_controller(const ObjectRef& object) {
    std::pair oldest{joins_.end(), QueuePlace{}};
    for (const Match match : all_matches) {
      const auto& needs = needs_[match.index()];
      const std::optional<QueuePlace> need = needs.oldest(match.label(object.group, object.key));
      if (need && (oldest.first == joins_.end() || needs[*need]->first < oldest.first->first)) {
        oldest = {needs[*need], *need};
      }
    }
    return oldest;
  }

  void fire_if_full(Joins::iterator join, TriggerContext& ctx) {
    if (join->second.lacks() > 0) return;
    std::vector<KeyedObject> objects = std::move(join->second.claimed);
    joins_.erase(join);
    fire_by_key(std::move(objects), ctx);
  }

  Joins joins_;  ///< Those still open, by serial.
  std::uint64_t next_serial_ = 0;
  /// For each way to match: the joins that lack objects, once for each key that is missing, or
  /// once in all if they have no keys. It views `joins_`.
  std::array<LabelQueues<Joins::iterator>, all_matches.size()> needs_;
  Unclaimed unclaimed_;
};

}  // namespace sakia::impl
