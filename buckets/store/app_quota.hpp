// How a node's apps share what is limited. docs/limits.md has the rule.
#pragma once

#include "buckets/store/object_census.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace sakia::impl {

/// What one app, with all its versions, takes on a node.
struct AppUsage : ObjectCensus {
  using Kind = std::atomic<std::uint64_t> AppUsage::*;

  std::atomic<std::uint64_t> memory{0};
  std::atomic<std::uint64_t> spill{0};
};

/// An app that is alone may take all of a limit. Beside others, it may take `percent` of what they
/// leave, so some room is always left for the next. Thread-safe.
class AppQuotas {
 public:
  explicit AppQuotas(std::uint32_t percent) : percent_{percent} {}

  /// The app counts for as long as the result lives. An empty name is a new app each time.
  std::shared_ptr<AppUsage> usage_of(const std::string& app) {
    const std::lock_guard lock{mutex_};
    std::erase_if(apps_, [](const Entry& entry) { return entry.usage.expired(); });
    for (const Entry& entry : apps_) {
      if (auto usage = entry.usage.lock(); usage && !app.empty() && entry.name == app) return usage;
    }
    auto usage = std::make_shared<AppUsage>();
    apps_.push_back({app, usage});
    return usage;
  }

  /// The most that `own` may hold now. What another took beyond its share, while it was alone, does
  /// not count against `own`.
  [[nodiscard]] std::uint64_t allowance(const AppUsage& own, AppUsage::Kind kind,
                                        std::uint64_t limit) const {
    std::uint64_t of_others = 0;
    bool is_alone = true;
    for_each([&](const AppUsage& other) {
      if (&other == &own) return;
      is_alone = false;
      of_others += std::min((other.*kind).load(), share_of(limit));
    });
    return is_alone ? limit : share_of(limit - std::min(limit, of_others));
  }

  [[nodiscard]] std::uint64_t share_of(std::uint64_t room) const { return room * percent_ / 100; }

  [[nodiscard]] std::uint64_t objects() const {
    std::uint64_t count = 0;
    for_each([&](const AppUsage& usage) { count += usage.objects; });
    return count;
  }

 private:
  struct Entry {
    std::string name;
    std::weak_ptr<AppUsage> usage;
  };

  template <class Visit>
  void for_each(Visit visit) const {
    const std::lock_guard lock{mutex_};
    for (const Entry& entry : apps_) {
      if (const auto usage = entry.usage.lock()) visit(*usage);
    }
  }

  const std::uint32_t percent_;
  mutable std::mutex mutex_;
  std::vector<Entry> apps_;
};

/// One app's part of one limit. Thread-safe.
struct AppQuota {
  [[nodiscard]] std::atomic<std::uint64_t>& taken() const { return *usage.*kind; }
  [[nodiscard]] std::uint64_t allowance() const { return apps->allowance(*usage, kind, limit); }
  [[nodiscard]] std::uint64_t room() const {
    const std::uint64_t most = allowance();
    return most - std::min(most, taken().load());
  }

  /// Whether it may take `size` more, while all apps together hold `total`.
  [[nodiscard]] bool fits(std::uint64_t size, std::uint64_t total) const {
    const std::uint64_t own = taken();
    const std::uint64_t of_others = std::min(limit, total - std::min(total, own));
    return (size <= limit && own + size <= apps->share_of(limit - of_others)) || size <= room();
  }

  std::shared_ptr<const AppQuotas> apps;
  std::shared_ptr<AppUsage> usage;
  AppUsage::Kind kind = nullptr;
  std::uint64_t limit = 0;
};

}  // namespace sakia::impl
