#pragma once

#include "actors/remote/write_backlog.hpp"
#include "buckets/durable_store.hpp"
#include "net/async/thread_pool.hpp"

#include <filesystem>
#include <mutex>

namespace sakia::impl {

/// In an SQLite store of its own, which is made for the first entry. What comes during one write
/// shares the next. Thread-safe.
class DiskBacklog final : public WriteBacklog {
 public:
  explicit DiskBacklog(const std::filesystem::path& data_folder)
      : folder_{data_folder / "backlog"} {}
  /// Finishes what it has been given. Call it before the node goes.
  void stop() { thread_.stop(); }

  std::vector<Entry> take_left() override;
  void store(Entry entry, std::function<void(std::string)> done) override;
  void erase(std::uint64_t number) override;

 private:
  struct Pending {
    std::vector<std::pair<Entry, std::function<void(std::string)>>> stores;
    std::vector<std::uint64_t> erasures;
  };

  DurableStore& disk();
  void write();

  const std::filesystem::path folder_;
  std::unique_ptr<DurableStore> disk_;
  std::mutex mutex_;
  Pending pending_;
  ThreadPool thread_{1};
};

}  // namespace sakia::impl
