#pragma once

#include "actors/apps/ownership.hpp"
#include "actors/apps/version_folder.hpp"
#include "actors/remote/peers.hpp"
#include "buckets/store/store.hpp"

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

/// The versions that a node of a cluster has in its data folder. Each is built once, for all who
/// run it here, and stays while a pointer from these calls lives. Thread-safe. Calls block, and
/// throw what `VersionFolder`'s do, or `Outage`.
class CodeCache {
 public:
  /// The last four must outlive it. `sandbox` may be null.
  CodeCache(const std::filesystem::path& data_folder, const TriggerResolver& triggers,
            const Sandbox* sandbox, AppStore& scratch, Ownership& cluster);

  /// Takes the files of a version that is not stored yet.
  [[nodiscard]] std::shared_ptr<void> add(const CodeName& name, std::span<const ObjectPtr> files);
  /// Fetches and compiles the version, unless that has been done.
  std::shared_ptr<const Plan> plan_of(const CodeName& name);
  [[nodiscard]] VersionFolder folder_of(const CodeName& name) const;

  /// Removes all versions but those, and those in use. It does not throw.
  void keep_only(const std::vector<CodeName>& names);
  /// Whether it has versions beside those of the last `keep_only`.
  [[nodiscard]] bool has_others() const { return has_others_; }

 private:
  struct Code {
    std::mutex mutex;  ///< Held while its folder is written.
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<Code> entry_of(const CodeName& name);
  void fetch(const CodeName& name);
  void write(const CodeName& name, std::span<const ObjectPtr> files) const;

  const std::filesystem::path root_;
  const TriggerResolver& triggers_;
  const Sandbox* sandbox_;
  AppStore& scratch_;
  Ownership& cluster_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Code>> entries_;  ///< By the names of their folders.
  std::set<std::string> kept_;
  std::atomic<bool> has_others_{false};
};

}  // namespace sakia::impl
