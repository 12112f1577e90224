// An uploaded version's files.
#pragma once

#include "buckets/store/object.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

/// Checks the paths of an upload's files, which are their keys, sorts them, and returns the name of
/// the version. Throws `UsageError`.
std::string check_upload(std::vector<ObjectPtr>& files);

class Sandbox;

class VersionFolder {
 public:
  VersionFolder(const std::filesystem::path& data_folder, std::uint64_t number);
  explicit VersionFolder(std::filesystem::path path) : path_{std::move(path)} {}

  /// Removes the folders of all versions but those.
  static void keep_only(const std::filesystem::path& data_folder,
                        const std::set<std::uint64_t>& numbers);

  /// Stores files that `check_upload` has passed, so that they survive a power cut.
  void write(std::span<const ObjectPtr> files) const;
  /// Makes a fresh working copy, and checks and compiles that, as the app `name`. `sandbox` may be
  /// null.
  [[nodiscard]] std::shared_ptr<const Plan> build(const std::string& name,
                                                  const TriggerResolver& resolver,
                                                  const Sandbox* sandbox) const;
  /// `text` with the working copy's paths as its author knows them.
  [[nodiscard]] std::string for_author(std::string text) const;
  /// What cannot be removed now goes at the next start.
  void remove() const;

 private:
  std::filesystem::path path_;
};

}  // namespace sakia::impl
