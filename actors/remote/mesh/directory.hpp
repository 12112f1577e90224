// What a gateway knows of its cluster.
#pragma once

#include "core/ids.hpp"
#include "net/etcd/view.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Thread-safe, and no call blocks. It may be out of date.
class Directory {
 public:
  /// Never null.
  [[nodiscard]] virtual std::shared_ptr<const ClusterView> view() const = 0;
  /// Whether this node has joined and its lease is certain, so that the view is recent.
  [[nodiscard]] virtual bool is_in_touch() const = 0;
  /// This node, as it is registered now.
  [[nodiscard]] virtual Member self() const = 0;
  /// The names of the deployed apps, without those whose first deploy is under way.
  [[nodiscard]] virtual std::vector<std::string> apps() const = 0;
  /// The deployed app whose requests have such IDs.
  [[nodiscard]] virtual std::optional<std::string> app_of(RequestId request) const = 0;
  /// The deployed app that claims that request at the edge.
  [[nodiscard]] virtual std::optional<std::string> app_at(const std::string& host,
                                                          std::string_view method,
                                                          const PathSegments& path) const = 0;
  /// The app's owner or, if it has none or is not deployed, the node that would take it.
  [[nodiscard]] virtual std::optional<Member> coordinator_of(const std::string& app) const = 0;

 protected:
  ~Directory() = default;
};

}  // namespace sakia::impl
