#pragma once

#include "actors/deploys/version_code.hpp"
#include "actors/requests/call_delegation.hpp"

#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// The steps that make a version ready to be installed, and those that undo them. Each does what
/// blocks on the pool that it is given.
class VersionLoader {
 public:
  VersionLoader(const ServiceContext& context, VersionCode& code, CallDelegation& delegation)
      : context_{context}, code_{code}, delegation_{delegation} {}

  /// Throws `Outage` or `Refused`.
  Async<VersionPtr> load(const std::string& app, const StoredVersion& stored, ThreadPool& pool);
  /// Has a new version ready as many executors as `old` has, and at least one if there is an `old`.
  /// Throws `Refused` if they do not start.
  Async<> warm_up(const ServedVersion& version, VersionPtr old);
  /// Reads the app's collections, if this is its first version to have any. Throws `Error`.
  Async<> open_collections(const ServedAppPtr& app, const ServedVersion& version, ThreadPool& pool);

  /// Runs `step`. If that throws, this first unloads `versions`, which were never installed.
  Async<> unload_on_failure(Async<> step, const std::vector<VersionPtr>& versions);
  Async<> remove_files(std::set<std::uint64_t> versions, ThreadPool& pool);

 private:
  const ServiceContext& context_;
  VersionCode& code_;
  CallDelegation& delegation_;
};

}  // namespace sakia::impl
