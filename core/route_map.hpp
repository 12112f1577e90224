#pragma once

#include "core/route_claims.hpp"
#include "core/spec.hpp"

namespace sakia::impl {

/// The routes and the origin of one version of an app. Immutable, so any thread may read it.
class RouteMap {
 public:
  struct Route {
    RouteSpec spec;
    PathPattern pattern;

    /// The names and values of its parameters, in a path that it matches.
    [[nodiscard]] std::vector<std::pair<std::string, std::string>> parameters_in(
        const PathSegments& path) const;
  };

  /// Throws `UsageError`, with file and line.
  explicit RouteMap(const AppSpec& spec);

  /// Whether it is for that host at all.
  [[nodiscard]] bool serves(const std::string& host) const;
  /// Null if there is none.
  [[nodiscard]] const Route* find(const std::string& host, std::string_view method,
                                  const PathSegments& path) const;
  /// Whether the origin might take a path whose route is `found` for that of another route.
  [[nodiscard]] bool is_ambiguous(const std::string& host, std::string_view method,
                                  const RequestPath& path, const Route* found) const;
  /// Those that its routes name for that path.
  [[nodiscard]] std::set<std::string> methods_at(const std::string& host,
                                                 const PathSegments& path) const;

  [[nodiscard]] const RouteClaims& claims() const { return claims_; }
  [[nodiscard]] const std::optional<OriginUrl>& origin() const { return origin_; }
  [[nodiscard]] std::optional<std::uint32_t> most_connections() const { return connections_; }

 private:
  void add(const RouteSpec& spec);
  template <class Visit>
  void for_trees(const std::string& host, Visit visit) const;

  std::vector<Route> routes_;
  std::set<std::string> hosts_;                          ///< Empty: any.
  std::map<std::string, RouteTree<std::size_t>> trees_;  ///< By host; "" is for all.
  RouteClaims claims_;
  std::optional<OriginUrl> origin_;
  std::optional<std::uint32_t> connections_;
};

}  // namespace sakia::impl
