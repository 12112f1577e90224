#pragma once

#include "actors/apps/code_cache.hpp"
#include "actors/apps/options.hpp"
#include "actors/apps/served_app.hpp"
#include "core/crash_log.hpp"
#include "triggers/registry.hpp"

#include <memory>
#include <optional>
#include <span>
#include <string>

namespace sakia::impl {

/// The files of this node's versions, and the plug-ins that they may use. Thread-safe; its calls
/// block. A server alone has a folder for each version, and a cluster's node has a `CodeCache`.
class VersionCode {
 public:
  /// Loads the plug-ins, which must be done before the node starts. `cluster` may be null.
  VersionCode(const ServiceOptions& options, AppStore& scratch, Ownership* cluster);

  /// Takes the files of a new version. They stay at least as long as the result.
  [[nodiscard]] std::shared_ptr<void> add(const CodeName& name, std::span<const ObjectPtr> files);
  /// Compiles the version and loads it into the node. Throws `Outage` or `Refused`.
  VersionPtr load(Node& node, const std::string& app, const StoredVersion& stored);
  void remove(std::uint64_t version) const;

  /// Only in a cluster.
  [[nodiscard]] CodeCache& cache() { return *cache_; }
  /// Null if there are no plug-ins.
  [[nodiscard]] CrashLog* crashes() { return crashes_ ? &*crashes_ : nullptr; }

 private:
  [[nodiscard]] VersionFolder folder_of(std::uint64_t version) const {
    return {options_.node.data_folder, version};
  }

  const ServiceOptions& options_;
  std::optional<CrashLog> crashes_;
  TriggerRegistry triggers_;
  std::string plugin_trouble_;  ///< Why plug-ins were left out, if any were.
  std::optional<CodeCache> cache_;
};

}  // namespace sakia::impl
