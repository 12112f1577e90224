#pragma once

#include <sakia/trigger.hpp>
#include "core/text.hpp"
#include "triggers/by_key.hpp"
#include "triggers/state.hpp"
#include "triggers/unclaimed.hpp"
#include "triggers/wording.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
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
    const auto join = claimant(object);
    if (join == joins_.end()) return unclaimed_.add(object);
    give(join, {object.key, object.id});
    fire_if_full(join, ctx);
  }

  void on_expect(const Expectation& expectation, TriggerContext& ctx) override {
    const auto join = joins_.emplace_hint(
        joins_.end(), next_serial_++, Join{expectation.count, expectation.keys, expectation.group});
    Join& state = join->second;
    const auto claim = [&](std::string_view key) {
      auto object = unclaimed_.take_oldest(state.match(), state.group_name(), key);
      if (object) state.claimed.push_back(std::move(*object));
      return object.has_value();
    };
    if (state.keys.empty()) {
      while (state.lacks() > 0 && claim("")) {
      }
      if (state.lacks() > 0) need(join, "") = state.lacks();
    }
    for (const std::string& key : state.keys) {
      if (!claim(key)) ++need(join, key);
    }
    fire_if_full(join, ctx);
  }

  [[nodiscard]] std::string waiting_for() const override {
    if (joins_.empty()) {
      const std::size_t left = unclaimed_.size();
      return left == 0 ? "" : "a call of expect that takes its " + counted(left, "object");
    }
    const auto& [serial, join] = *joins_.begin();
    std::string text = join.keys.empty() ? counted(join.lacks(), "more object") + " of the " +
                                               std::to_string(join.count) + " expected"
                                         : name_keys(missing_keys(serial, join), join.lacks());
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
      if (join->second.keys.empty()) need(join, "") = join->second.count;
      for (const std::string& key : join->second.keys) ++need(join, key);
      for (KeyedObject& object : std::exchange(join->second.claimed, {})) {
        give(join, std::move(object));
      }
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
    [[nodiscard]] std::string_view group_name() const {
      return group ? *group : std::string_view{};
    }
    [[nodiscard]] std::size_t lacks() const { return count - claimed.size(); }
    [[nodiscard]] Label label(std::string_view key, std::uint64_t serial) const {
      return match().label(group_name(), key, serial);
    }

    MSGPACK_DEFINE(count, keys, group, claimed)
  };
  using Joins = std::map<std::uint64_t, Join>;

  /// `key` must be the join's own string, since `needs_` keeps a view of it.
  std::size_t& need(Joins::iterator join, std::string_view key) {
    auto& needs = needs_[join->second.match().index()];
    return needs.try_emplace(needs.end(), join->second.label(key, join->first))->second;
  }

  /// The oldest join that needs `object`.
  Joins::iterator claimant(const ObjectRef& object) {
    std::uint64_t oldest = next_serial_;
    for (const Match match : all_matches) {
      const auto& needs = needs_[match.index()];
      const Label label = match.label(object.group, object.key, 0);
      const auto found = needs.lower_bound(label);
      if (found != needs.end() && found->first.same_names(label)) {
        oldest = std::min(oldest, found->first.serial);
      }
    }
    return joins_.find(oldest);
  }

  void give(Joins::iterator join, KeyedObject object) {
    auto& needs = needs_[join->second.match().index()];
    const auto found = needs.find(join->second.label(object.key, join->first));
    if (found == needs.end()) throw Error{"the saved state of the join is damaged"};
    if (--found->second == 0) needs.erase(found);
    join->second.claimed.push_back(std::move(object));
  }

  void fire_if_full(Joins::iterator join, TriggerContext& ctx) {
    if (join->second.lacks() > 0) return;
    std::vector<KeyedObject> objects = std::move(join->second.claimed);
    joins_.erase(join);
    fire_by_key(std::move(objects), ctx);
  }

  /// As many as a message shows.
  [[nodiscard]] std::vector<std::string_view> missing_keys(std::uint64_t serial,
                                                           const Join& join) const {
    const auto& needs = needs_[join.match().index()];
    std::vector<std::string_view> missing;
    for (const std::string& key : join.keys) {
      const auto found = needs.find(join.label(key, serial));
      if (found == needs.end()) continue;
      const auto named = static_cast<std::size_t>(std::ranges::count(missing, key));
      if (named < found->second) missing.emplace_back(key);
      if (missing.size() == most_keys_shown) break;
    }
    return missing;
  }

  Joins joins_;  ///< Those still open, by serial.
  std::uint64_t next_serial_ = 0;
  /// For each way to match: how many objects of a label the joins lack. It views `joins_`.
  std::array<std::map<Label, std::size_t>, all_matches.size()> needs_;
  Unclaimed unclaimed_;
};

}  // namespace sakia::impl
