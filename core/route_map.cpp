#include "core/route_map.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"

namespace sakia::impl {
namespace {

constexpr std::size_t most_route_claims = 2000;

[[noreturn]] void refuse_key(const Origin& origin, const std::string& key,
                             const std::string& fault) {
  throw UsageError{origin.at(key) + quote(key) + " " + fault};
}

template <class Parse>
auto parse_key(const Origin& origin, const std::string& key, std::string_view text, Parse parse) {
  if (text.size() > limits::name_size) {
    refuse_key(origin, key, "is longer than " + std::to_string(limits::name_size) + " bytes");
  }
  try {
    return parse(text);
  } catch (const UsageError& error) {
    refuse_key(origin, key, error.what());
  }
}

/// One that is empty stands for all.
std::set<std::string> methods_of(const RouteSpec& route) {
  std::set<std::string> methods;
  for (std::string method : route.methods) {
    if (!is_http_token(method) || method == "*") {
      refuse_key(route.origin, "methods",
                 "has " + quote(method) +
                     R"(; write a list such as ["GET", "POST"], or leave it )" + "out for all");
    }
    for (char& c : method) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    methods.insert(std::move(method));
  }
  if (methods.empty()) methods.emplace();
  return methods;
}

}  // namespace

RouteMap::RouteMap(const AppSpec& spec) : connections_{spec.service.connections} {
  for (const std::string& host : spec.hosts) {
    hosts_.insert(parse_key(spec.origin, "hosts", host, parse_host_pattern));
  }
  for (const std::string& host : hosts_) claims_.insert({host});
  if (spec.origin_url) {
    origin_ = parse_key(spec.origin, "origin", *spec.origin_url, OriginUrl::parse);
    if (hosts_.empty()) claims_.emplace();
  }
  for (const RouteSpec& route : spec.routes) add(route);
  if (claims_.size() > most_route_claims) {
    refuse_key(spec.origin, hosts_.empty() ? "routes" : "hosts",
               "passes the limit of " + std::to_string(most_route_claims) +
                   " hosts and routes for any host");
  }
}

void RouteMap::add(const RouteSpec& spec) {
  const Origin& at = spec.origin;
  const PathPattern pattern = parse_key(at, "path", spec.path, PathPattern::parse);
  const std::string host = spec.host ? parse_key(at, "host", *spec.host, parse_host_pattern) : "";
  if (spec.host && !serves(host)) refuse_key(at, "host", R"(is not among the app's "hosts")");
  if (spec.on_response && !origin_) {
    refuse_key(at, "on_response", R"(sees the origin's response, and the app has no "origin")");
  }
  if (spec.response_body && !spec.on_response) {
    refuse_key(at, "response_body", R"(is for "on_response", which this route lacks)");
  }
  RouteTree<std::size_t>& tree = trees_[host];
  for (const std::string& method : methods_of(spec)) {
    for (const auto& earlier : tree.alike(pattern)) {
      if (earlier.method != method) continue;
      refuse_key(at, "path",
                 "matches the same requests as the route in line " +
                     std::to_string(routes_[earlier.value].spec.origin.line));
    }
    tree.add(pattern, {method, routes_.size()});
    if (!hosts_.empty()) continue;
    claims_.insert(spec.host ? RouteClaim{host} : RouteClaim{{}, spec.path, method});
  }
  routes_.push_back({spec, pattern});
}

bool RouteMap::serves(const std::string& host) const {
  return hosts_.empty() ||
         for_host_patterns(host, [this](const std::string& one) { return hosts_.contains(one); });
}

template <class Visit>
void RouteMap::for_trees(const std::string& host, Visit visit) const {
  const auto visit_tree = [&](const std::string& pattern) {
    const auto tree = trees_.find(pattern);
    return tree != trees_.end() && visit(tree->second);
  };
  const bool names_hosts = !trees_.empty() && !trees_.rbegin()->first.empty();
  if (!names_hosts || !for_host_patterns(host, visit_tree)) visit_tree({});
}

const RouteMap::Route* RouteMap::find(const std::string& host, std::string_view method,
                                      const PathSegments& path) const {
  const std::size_t* index = nullptr;
  for_trees(host, [&](const auto& tree) { return (index = tree.find(method, path)) != nullptr; });
  return index == nullptr ? nullptr : &routes_[*index];
}

bool RouteMap::is_ambiguous(const std::string& host, std::string_view method,
                            const RequestPath& path, const Route* found) const {
  if (!origin_ || path.text.find_first_of("%;") == std::string::npos) return false;
  const auto lax = path.lax_segments();
  if (!lax) return true;
  const Route* other = find(host, method, *lax);
  return other != nullptr && other != found;
}

std::set<std::string> RouteMap::methods_at(const std::string& host,
                                           const PathSegments& path) const {
  std::set<std::string> methods;
  for_trees(host, [&](const auto& tree) {
    tree.for_matches(path, [&](const auto& entries) {
      for (const auto& entry : entries) methods.insert(entry.method);
      return false;
    });
    return false;
  });
  if (methods.contains("GET")) methods.insert("HEAD");
  return methods;
}

std::vector<std::pair<std::string, std::string>> RouteMap::Route::parameters_in(
    const PathSegments& path) const {
  std::vector<std::pair<std::string, std::string>> parameters;
  for (std::size_t i = 0; i < pattern.segments.size(); ++i) {
    if (pattern.segments[i].is_parameter)
      parameters.emplace_back(pattern.segments[i].text, path[i]);
  }
  return parameters;
}

}  // namespace sakia::impl
