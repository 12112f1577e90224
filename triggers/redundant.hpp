#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "triggers/state.hpp"
#include "triggers/wording.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sakia::impl {

/// Fires once, on the first `k` objects of a request, and bears the failure of `n - k` producers.
class Redundant final : public Trigger {
 public:
  explicit Redundant(const Settings& settings) {
    const std::int64_t k = settings.integer("k");
    const std::int64_t n = settings.integer("n");
    if (k < 1) settings.refuse("k", "must be at least 1");
    if (k > n) settings.refuse("k", "must be at most \"n\", which is " + std::to_string(n));
    k_ = static_cast<std::size_t>(k);
    spare_ = static_cast<std::size_t>(n - k);
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    if (fired()) return ctx.drop(object.id);
    arrived_.push_back(object.id);
    if (!fired()) return;
    ctx.fire(arrived_);
    ctx.finish();
  }

  bool on_source_failed(const Source& /*source*/, TriggerContext& /*ctx*/) override {
    return ++failures_ <= spare_;
  }

  [[nodiscard]] std::string waiting_for() const override {
    if (fired() || (arrived_.empty() && failures_ == 0)) return {};
    const std::string failed =
        failures_ == 0 ? "" : ", and " + counted(failures_, "producer") + " failed";
    return counted(k_ - arrived_.size(), "more object") + " (it has " +
           std::to_string(arrived_.size()) + " of " + std::to_string(k_) + failed + ")";
  }

  [[nodiscard]] std::string save() const override {
    return save_state(version, arrived_, failures_);
  }

  void restore(std::string_view saved) override {
    restore_state(saved, version, arrived_, failures_);
  }

 private:
  static constexpr char version = 1;

  [[nodiscard]] bool fired() const { return arrived_.size() >= k_; }

  std::size_t k_ = 0;
  std::size_t spare_ = 0;
  std::vector<ObjectId> arrived_;
  std::size_t failures_ = 0;
};

}  // namespace sakia::impl
