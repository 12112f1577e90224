#include "core/route_pattern.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <charconv>

namespace sakia::impl {
namespace {

constexpr std::size_t longest_host = 255;

bool is_alphanumeric_or(std::string_view others, char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         others.find(c) != std::string_view::npos;
}

bool is_dot_segment(std::string_view segment) { return segment == "." || segment == ".."; }

/// Adds a segment's usual spelling to `text`, and its bytes to `decoded`. False if it is malformed.
bool read_segment(std::string_view segment, std::string& text, std::string& decoded) {
  for (; !segment.empty(); segment.remove_prefix(1)) {
    auto byte = static_cast<unsigned char>(segment.front());
    const bool is_escaped = byte == '%';
    if (is_escaped) {
      const std::string_view digits = segment.substr(1, 2);
      const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (end - digits.begin() != 2) return false;
      segment.remove_prefix(2);
    }
    const auto c = static_cast<char>(byte);
    if (c == '\0' || (!is_escaped && (c == '#' || c == '?'))) return false;
    decoded += c;
    if (is_alphanumeric_or(is_escaped ? "-._~" : "-._~!$&'()*+,;=:@[]|", c)) {
      text += c;
    } else {
      constexpr std::string_view digits = "0123456789ABCDEF";
      text.append({'%', digits[byte / 16], digits[byte % 16]});
    }
  }
  return true;
}

PathPattern::Segment pattern_segment(std::string_view text, const PathPattern& pattern) {
  if (text.find('*') != std::string_view::npos) {
    throw UsageError{R"(may have "*" only as the whole of its last segment, as in "/images/*")"};
  }
  if (text.find_first_of("{}") != std::string_view::npos) {
    throw UsageError{R"(has a brace; write a parameter as in "/users/:id")"};
  }
  if (!text.starts_with(':')) {
    std::string spelling;
    std::string decoded;
    if (!read_segment(text, spelling, decoded)) {
      throw UsageError{R"(must have no query or fragment, and "%" only as in "%25")"};
    }
    if (is_dot_segment(decoded)) throw UsageError{"must not have the segment " + quote(decoded)};
    return {decoded};
  }
  const std::string name{text.substr(1)};
  if (name.empty() || !std::ranges::all_of(name, [](char c) { return is_alphanumeric_or("_", c); }))
    throw UsageError{R"(needs letters, digits or "_" after ":", as in "/users/:id")"};
  for (const PathPattern::Segment& earlier : pattern.segments) {
    if (earlier.is_parameter && earlier.text == name) {
      throw UsageError{"has the parameter " + quote(name) + " twice"};
    }
  }
  return {name, true};
}

/// Where the port's colon is, or else its size.
std::size_t end_of_host(std::string_view authority) {
  const std::size_t from = authority.starts_with('[') ? authority.find(']') : 0;
  return std::min(authority.find(':', from), authority.size());
}

}  // namespace

std::optional<RequestPath> RequestPath::parse(std::string_view path) {
  if (!path.starts_with('/')) return std::nullopt;
  RequestPath read;
  for (bool is_last = false; !is_last;) {
    path.remove_prefix(1);
    const std::string_view segment = path.substr(0, path.find('/'));
    path.remove_prefix(segment.size());
    is_last = path.empty();
    const std::size_t start = read.text.size();
    std::string decoded;
    if (!read_segment(segment, read.text += '/', decoded)) return std::nullopt;
    if (!is_dot_segment(decoded)) {
      if (!decoded.empty()) read.segments.push_back(std::move(decoded));
      continue;
    }
    read.text.resize(start);
    if (decoded == ".." && !read.text.empty()) {
      if (read.text.back() != '/') read.segments.pop_back();
      read.text.resize(read.text.rfind('/'));
    }
    if (is_last) read.text += '/';
  }
  return read;
}

std::optional<PathSegments> RequestPath::lax_segments() const {
  PathSegments lax;
  for (std::string segment : segments) {
    std::ranges::replace(segment, '\\', '/');
    for (std::string_view rest = segment; !rest.empty();) {
      std::string_view part = take_until(rest, '/');
      part = part.substr(0, part.find(';'));
      if (is_dot_segment(part)) return std::nullopt;
      if (!part.empty()) lax.emplace_back(part);
    }
  }
  return lax;
}

PathPattern PathPattern::parse(std::string_view text) {
  if (!text.starts_with('/')) throw UsageError{R"(must start with "/", as in "/hello/*")"};
  PathPattern pattern{.takes_rest = text.ends_with("/*")};
  if (pattern.takes_rest) text.remove_suffix(1);
  while (!text.empty()) {
    const std::string_view segment = take_until(text, '/');
    if (!segment.empty()) pattern.segments.push_back(pattern_segment(segment, pattern));
  }
  return pattern;
}

std::optional<std::string> host_in(std::string_view authority) {
  const std::size_t end = end_of_host(authority);
  if (authority.find_first_not_of("0123456789", end + 1) != std::string_view::npos) {
    return std::nullopt;
  }
  std::string host{authority.substr(0, end)};
  for (char& c : host) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (host.size() > longest_host) return std::nullopt;
  if (host.starts_with('[')) {
    const bool is_address = host.size() > 2 && host.ends_with(']') &&
                            host.find_first_not_of("0123456789abcdef:.", 1) == host.size() - 1;
    return is_address ? std::optional{host} : std::nullopt;
  }
  if (host.ends_with('.')) host.pop_back();
  const bool is_name =
      !host.empty() && !host.starts_with('.') && !host.ends_with('.') &&
      host.find("..") == std::string::npos &&
      std::ranges::all_of(host, [](char c) { return is_alphanumeric_or("-._", c); });
  return is_name ? std::optional{std::move(host)} : std::nullopt;
}

std::string parse_host_pattern(std::string_view text) {
  const bool is_wildcard = text.starts_with("*.");
  const std::string_view name = text.substr(is_wildcard ? 2 : 0);
  const auto host = host_in(name);
  if (!host || end_of_host(name) != name.size()) {
    throw UsageError{"has " + quote(text) +
                     R"(; write a host in ASCII with no scheme or port, such as "example.com" or )"
                     R"("*.example.com")"};
  }
  return is_wildcard ? "*." + *host : *host;
}

bool is_http_token(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return is_alphanumeric_or("-_!#$%&'*+.^`|~", c); });
}

OriginUrl OriginUrl::parse(std::string_view text) {
  const UsageError wrong{
      R"(must be a URL with no user, query or fragment, such as "https://example.com" or )"
      R"("http://127.0.0.1:8080")"};
  OriginUrl url{.has_tls = text.starts_with("https://")};
  if (!url.has_tls && !text.starts_with("http://")) throw UsageError{wrong};
  text.remove_prefix(text.find("//") + 2);
  const std::string_view authority = text.substr(0, text.find('/'));
  const auto host = host_in(authority);
  const auto path = RequestPath::parse(authority == text ? "/" : text.substr(authority.size()));
  if (!host || !path) throw UsageError{wrong};
  url.host = host->starts_with('[') ? host->substr(1, host->size() - 2) : *host;
  url.authority = *host;
  url.prefix = path->text.substr(0, path->text.find_last_not_of('/') + 1);
  url.port = url.has_tls ? 443 : 80;
  if (const std::size_t end = end_of_host(authority); end < authority.size()) {
    const auto read = std::from_chars(authority.begin() + end + 1, authority.end(), url.port);
    if (read.ec != std::errc{} || url.port == 0) throw UsageError{wrong};
    url.authority += ":" + std::to_string(url.port);
  }
  return url;
}

}  // namespace sakia::impl
