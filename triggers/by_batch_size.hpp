#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "triggers/state.hpp"
#include "triggers/wording.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Fires on every `size` objects, or on fewer once the first of them has lingered long enough.
class ByBatchSize final : public Trigger {
 public:
  explicit ByBatchSize(const Settings& settings) {
    const std::int64_t size = settings.integer("size");
    if (size < 1) settings.refuse("size", "must be at least 1");
    size_ = static_cast<std::size_t>(size);
    if (settings.has("linger")) linger_ = settings.duration("linger");
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    batch_.push_back(object.id);
    if (batch_.size() >= size_) return flush(ctx);
    if (linger_ && batch_.size() == 1) ctx.set_timer(ctx.now() + *linger_);
  }

  void on_timer(TriggerContext& ctx) override { flush(ctx); }
  void on_close(TriggerContext& ctx) override { flush(ctx); }

  [[nodiscard]] std::string waiting_for() const override {
    return batch_.empty() ? "" : counted(size_ - batch_.size(), "more object");
  }

  [[nodiscard]] std::string save() const override { return save_state(version, batch_); }
  void restore(std::string_view saved) override { restore_state(saved, version, batch_); }

 private:
  static constexpr char version = 1;

  void flush(TriggerContext& ctx) {
    if (batch_.empty()) return;
    if (linger_) ctx.set_timer(std::nullopt);
    ctx.fire(batch_);
    batch_.clear();
  }

  std::size_t size_ = 0;
  std::optional<Duration> linger_;
  std::vector<ObjectId> batch_;
};

}  // namespace sakia::impl
