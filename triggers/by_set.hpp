#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "core/text.hpp"
#include "triggers/state.hpp"
#include "triggers/wording.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Fires each time it has an object for every one of its keys. Repeats wait for the next round.
class BySet final : public Trigger {
 public:
  /// Shared by the instances of all requests.
  struct Keys {
    explicit Keys(const Settings& settings) : names{settings.list("keys")} {
      if (names.empty()) settings.refuse("keys", "must hold at least one key");
      for (const std::string& name : names) {
        if (places.emplace(name, places.size()).second) continue;
        settings.refuse("keys", "holds " + quote(name) + " twice; name each key once");
      }
    }

    std::vector<std::string> names;
    std::unordered_map<std::string, std::size_t> places;
  };

  explicit BySet(std::shared_ptr<const Keys> keys)
      : keys_{std::move(keys)}, round_(keys_->names.size(), vacant) {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    const auto found = keys_->places.find(object.key);
    if (found == keys_->places.end()) return ctx.drop(object.id);
    const std::size_t place = found->second;
    if (round_[place] != vacant) {
      repeats_.emplace(place, object.id);
      return;
    }
    round_[place] = object.id;
    if (++filled_ < round_.size()) return;
    ctx.fire(round_);
    start_over();
  }

  [[nodiscard]] std::string waiting_for() const override {
    if (filled_ == 0) return {};
    std::vector<std::string_view> missing;
    for (std::size_t place = 0; place < round_.size() && missing.size() < most_keys_shown;
         ++place) {
      if (round_[place] == vacant) missing.emplace_back(keys_->names[place]);
    }
    return name_keys(missing, round_.size() - filled_);
  }

  [[nodiscard]] std::string save() const override {
    return save_state(version, round_, filled_, repeats_);
  }

  void restore(std::string_view saved) override {
    restore_state(saved, version, round_, filled_, repeats_);
    if (round_.size() != keys_->names.size()) throw Error{"the saved set has other keys"};
  }

 private:
  static constexpr char version = 1;
  static constexpr auto vacant = static_cast<ObjectId>(-1);

  /// The key that came last has no repeat, so the new round is never full at once.
  void start_over() {
    std::ranges::fill(round_, vacant);
    filled_ = 0;
    for (auto oldest = repeats_.begin(); oldest != repeats_.end(); ++filled_) {
      const std::size_t place = oldest->first;
      round_[place] = oldest->second;
      repeats_.erase(oldest);
      oldest = repeats_.upper_bound(place);
    }
  }

  std::shared_ptr<const Keys> keys_;
  std::vector<ObjectId> round_;  ///< By the key's place.
  std::size_t filled_ = 0;
  std::multimap<std::size_t, ObjectId> repeats_;  ///< By place, oldest first.
};

}  // namespace sakia::impl
