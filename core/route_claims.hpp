// Which app answers a request at the edge.
#pragma once

#include "core/route_tree.hpp"

#include <set>
#include <unordered_map>

namespace sakia::impl {

/// What an app takes at the edge: all of a host, or a path on the hosts that nobody names. With
/// neither, it is the paths there that nobody takes, for its origin.
struct RouteClaim {
  std::string host;
  std::string path;
  std::string method;  ///< Of a path. Empty: all.

  friend auto operator<=>(const RouteClaim&, const RouteClaim&) = default;
};

using RouteClaims = std::set<RouteClaim>;

/// The claims of all apps. Where two clash all the same, the first name in order has it.
class ClaimTable {
 public:
  /// Replaces those of that app.
  void set(const std::string& app, RouteClaims claims);

  /// Why that app cannot have them. Empty if it can.
  [[nodiscard]] std::string conflict(const std::string& app, const RouteClaims& claims) const;

  /// The app that answers, if only to say that it takes other methods. Null if there is none.
  [[nodiscard]] const std::string* find(const std::string& host, std::string_view method,
                                        const PathSegments& path) const;

 private:
  [[nodiscard]] const std::string* holder_of(const std::string& host) const;
  /// Null if there is none.
  [[nodiscard]] const std::string* hedge(const std::string& app, const RouteClaim& claim) const;

  std::map<std::string, RouteClaims> claims_;
  std::unordered_map<std::string, std::set<std::string>> hosts_;  ///< "" is for what is left.
  RouteTree<std::string> paths_;
};

}  // namespace sakia::impl
