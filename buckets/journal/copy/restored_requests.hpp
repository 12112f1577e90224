#pragma once

#include "core/ids.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

class ContentSink;
class DurableStore;

/// Tells the app of each request that a single server began, and that `sakia restore` has brought
/// into a cluster. Such an ID does not start with its app's tag.
class RestoredRequests {
 public:
  /// From what `write` has stored. Throws `Error`.
  static RestoredRequests read(DurableStore& store);
  void write(ContentSink& to) const;

  /// For each request of a backup, one app after the other. Then call `seal`.
  void add(const std::string& app, RequestId request);
  /// `salts` are those that the apps get in the cluster. One that is left out has 0.
  void seal(const std::map<std::string, std::uint32_t>& salts = {});

  /// Null if the ID's tag tells it. For an ID that was not added, it may name any app.
  [[nodiscard]] const std::string* app_of(RequestId request) const;
  [[nodiscard]] bool is_empty() const { return runs_.empty(); }

 private:
  /// The app has the IDs of that origin from `first` up to the next run.
  struct Run {
    RequestId first;
    std::uint32_t app = 0;
  };

  std::vector<std::string> apps_;
  std::vector<Run> runs_;  ///< Sorted, once it is sealed.
};

}  // namespace sakia::impl
