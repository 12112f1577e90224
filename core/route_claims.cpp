#include "core/route_claims.hpp"

#include "core/text.hpp"

namespace sakia::impl {

void ClaimTable::set(const std::string& app, RouteClaims claims) {
  if (const auto former = claims_.extract(app)) {
    for (const auto& [host, path, method] : former.mapped()) {
      if (!path.empty()) {
        paths_.remove(PathPattern::parse(path), {method, app});
      } else if (hosts_[host].erase(app); hosts_[host].empty()) {
        hosts_.erase(host);
      }
    }
  }
  for (const auto& [host, path, method] : claims) {
    if (path.empty()) {
      hosts_[host].insert(app);
    } else {
      paths_.add(PathPattern::parse(path), {method, app});
    }
  }
  if (!claims.empty()) claims_[app] = std::move(claims);
}

const std::string* ClaimTable::hedge(const std::string& app, const RouteClaim& claim) const {
  if (claim.path.empty()) {
    const auto found = hosts_.find(claim.host);
    if (found == hosts_.end()) return nullptr;
    const auto other = std::ranges::find_if(found->second, [&](auto& one) { return one != app; });
    return other == found->second.end() ? nullptr : &*other;
  }
  for (const auto& [method, other] : paths_.alike(PathPattern::parse(claim.path))) {
    if (other != app && (method.empty() || claim.method.empty() || method == claim.method)) {
      return &other;
    }
  }
  return nullptr;
}

std::string ClaimTable::conflict(const std::string& app, const RouteClaims& claims) const {
  for (const RouteClaim& claim : claims) {
    const std::string* other = hedge(app, claim);
    if (other == nullptr) continue;
    const std::string start = "the app " + quote(*other);
    if (!claim.host.empty()) {
      return start + " already serves the host " + quote(claim.host) + "; a host has one app";
    }
    if (claim.path.empty()) {
      return start + R"( already has an origin for any host; give one of the two "hosts")";
    }
    return start + " already has a route for " + quote(claim.path) +
           R"(; change the path, or give one of the two "hosts")";
  }
  return {};
}

const std::string* ClaimTable::holder_of(const std::string& host) const {
  const auto found = hosts_.find(host);
  return found == hosts_.end() ? nullptr : &*found->second.begin();
}

const std::string* ClaimTable::find(const std::string& host, std::string_view method,
                                    const PathSegments& path) const {
  const std::string* app = nullptr;
  if (!hosts_.empty() && !host.empty()) {
    for_host_patterns(host, [&](const auto& one) { return (app = holder_of(one)) != nullptr; });
  }
  if (app == nullptr) app = paths_.find(method, path);
  if (app == nullptr) app = holder_of({});
  if (app != nullptr) return app;
  paths_.for_matches(path, [&](const auto& entries) {
    if (!entries.empty()) app = &entries.front().value;
    return app != nullptr;
  });
  return app;
}

}  // namespace sakia::impl
