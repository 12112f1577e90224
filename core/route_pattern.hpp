// The hosts and paths of routes and of requests. docs/edge.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// A path's segments, percent-decoded, without the empty ones.
using PathSegments = std::vector<std::string>;

/// A request's path, in the one spelling that routes, functions and origins see.
struct RequestPath {
  /// None if it does not start with a slash, or has a wrong escape, a NUL or a fragment.
  static std::optional<RequestPath> parse(std::string_view path);

  /// As a lax server may read it, with escaped slashes and backslashes between segments, and
  /// without what follows a semicolon in each. None if that would make a segment of dots.
  [[nodiscard]] std::optional<PathSegments> lax_segments() const;

  std::string text;  ///< With no dot segment, and escapes only where they may matter.
  PathSegments segments;
};

/// Such as `/users/:id/*`.
struct PathPattern {
  struct Segment {
    std::string text;  ///< Decoded, or a parameter's name.
    bool is_parameter = false;
  };

  /// Throws `UsageError`, whose text completes "the path ...".
  static PathPattern parse(std::string_view text);

  std::vector<Segment> segments;
  bool takes_rest = false;
};

/// The host of `HOST[:PORT]`, in lower case and with no dot at its end. None if it is malformed.
std::optional<std::string> host_in(std::string_view authority);

/// A host or `*.domain`, as `host_in` would spell it. Throws `UsageError`, as `PathPattern` does.
std::string parse_host_pattern(std::string_view text);

/// Calls `visit` with each pattern that covers `host`, the narrowest first, until it returns true.
template <class Visit>
bool for_host_patterns(const std::string& host, Visit visit) {
  if (visit(host)) return true;
  for (std::size_t dot = host.find('.'); dot != std::string::npos; dot = host.find('.', dot + 1)) {
    if (visit("*" + host.substr(dot))) return true;
  }
  return false;
}

/// Whether it may be a method, or a header's name.
bool is_http_token(std::string_view text);

/// Where an app's requests are passed on to.
struct OriginUrl {
  /// Throws `UsageError`, as `PathPattern` does.
  static OriginUrl parse(std::string_view text);

  /// Such as "https://example.com".
  [[nodiscard]] std::string server() const {
    return (has_tls ? "https://" : "http://") + authority;
  }

  bool has_tls = false;
  std::string host;  ///< Without brackets.
  std::uint16_t port = 0;
  std::string authority;  ///< For the header Host.
  std::string prefix;     ///< Of each path. It does not end in a slash.
};

}  // namespace sakia::impl
