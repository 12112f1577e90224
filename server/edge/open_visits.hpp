#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace sakia::impl {

/// How many requests each app has open at the edges of all of a node's shards. Thread-safe.
class OpenVisits {
 public:
  using Count = std::atomic<std::uint32_t>;

  /// It takes a lock, so keep the result, which lives as long as this.
  Count& of(const std::string& app) {
    const std::lock_guard lock{mutex_};
    return counts_[app];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Count> counts_;
};

}  // namespace sakia::impl
