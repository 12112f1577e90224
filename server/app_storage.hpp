#pragma once

#include "buckets/journal/journal.hpp"
#include "buckets/journal/reader.hpp"

#include <atomic>
#include <memory>
#include <string>

namespace sakia::impl {

/// A durable store with its journal, and the numbers that are given out for it. A server alone has
/// one for all its apps. A node of a cluster has one for each app that it has claimed. Thread-safe.
struct AppStorage {
  AppStorage(std::string claimed, JournalReader::Open open_reader,
             std::unique_ptr<DurableStore> writer, Duration retention, const ServerClock& clock)
      : app{std::move(claimed)},
        sure_until{app.empty() ? Duration::max() : Duration::min()},
        reader{std::move(open_reader)},
        journal{std::move(writer), retention, clock, app.empty()} {}

  /// Whether no other node can have served the app yet, so that what is in memory is true.
  [[nodiscard]] bool is_sure() const {
    return app.empty() || (!is_closed && uptime() < sure_until.load());
  }

  RequestId next_id(bool is_durable) {
    return is_durable ? RequestId{durable_origin, ++durable_count}
                      : RequestId{non_durable_origin, ++non_durable_count};
  }
  /// Whether it has given that ID to a request that is not durable.
  [[nodiscard]] bool was_non_durable(RequestId id) const {
    return id.origin == non_durable_origin && id.serial <= non_durable_count;
  }

  const std::string app;  ///< Empty on a server alone.
  /// Durable requests are numbered apart from the others, so that their keys are close together.
  const std::uint64_t durable_origin = app.empty() ? random_origin() : tagged_origin(app);
  const std::uint64_t non_durable_origin = app.empty() ? random_origin() : tagged_origin(app);
  std::atomic<std::uint64_t> durable_count{0};
  std::atomic<std::uint64_t> non_durable_count{0};
  std::atomic<std::uint64_t> last_deployment{0};

  std::atomic<Duration> sure_until;     ///< By `uptime`.
  std::atomic<bool> is_leaving{false};  ///< It takes no new request or version.
  /// For good: its requests are out of the books. It is set under the books' mutex.
  std::atomic<bool> is_closed{false};

  JournalReader reader;
  Journal journal;
};

using AppStoragePtr = std::shared_ptr<AppStorage>;

}  // namespace sakia::impl
