#include "server/edge/heads.hpp"

#include <sakia/detail/fields.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/request_parser.hpp"

#include <algorithm>
#include <charconv>
#include <set>

namespace sakia::impl {
namespace {

using http::detail::add_field;
using http::detail::FieldReader;
using Fields = std::vector<HttpRequest::Field>;

constexpr std::size_t most_head_size = 256 * limits::kib;  ///< Of one that a function gives.
constexpr std::size_t most_starts = 100;
/// A request that has passed so many of these servers goes round in a circle.
constexpr int most_passes = 8;

bool is_control(char c) { return (c >= 0 && c < ' ' && c != '\t') || c == '\x7f'; }

/// A path and a query, as the edge spells them. None if it is malformed.
std::optional<std::pair<RequestPath, std::string>> read_target(std::string_view target) {
  const TargetParts parts = split_target(target);
  target = parts.rest;
  const std::string_view written = target.substr(0, target.find('?'));
  auto path = RequestPath::parse(written.empty() && !parts.scheme.empty() ? "/" : written);
  if (!path || target.find('#') != std::string_view::npos) return std::nullopt;
  std::string query;
  for (const char c : target.substr(written.size())) {
    if (c > ' ' && c < '\x7f') {
      query += c;
    } else {
      query += percent_encoded({&c, 1});
    }
  }
  return std::pair{std::move(*path), std::move(query)};
}

void add_lower_case(std::string& fields, std::string_view name) {
  add_field(fields, name);
  for (char& c : std::span{fields}.last(name.size())) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
}

std::string_view need_field(FieldReader& reader) {
  if (const auto field = reader.next()) return *field;
  throw Error{"the headers are cut short"};
}

FieldReader open_head(std::string_view packed) {
  if (packed.size() <= most_head_size) return FieldReader{packed};
  throw Error{"the headers are larger than the limit of " + format_size(most_head_size)};
}

Fields checked_headers(FieldReader& reader) {
  Fields fields;
  while (!reader.is_done()) {
    const std::string_view name = need_field(reader);
    const std::string_view value = trimmed(need_field(reader));
    if (!is_http_token(name)) throw Error{quote(name) + " cannot be a header's name"};
    if (std::ranges::any_of(value, is_control)) {
      throw Error{"the header " + std::string{name} + " cannot hold " + quote(value)};
    }
    fields.push_back({name, value});
  }
  return fields;
}

void refuse_circles(const HttpRequest& request) {
  int passes = 0;
  for (const auto& [name, value] : request.fields) {
    if (!equal_ignoring_case(name, "Via")) continue;
    for (std::string_view rest = value; !rest.empty();) {
      if (trimmed(take_until(rest, ',')).ends_with(" sakia")) ++passes;
    }
  }
  if (passes >= most_passes) throw HttpError{508, "an origin leads back to this site"};
}

bool is_web_scheme(std::string_view scheme) {
  return equal_ignoring_case(scheme, "http") || equal_ignoring_case(scheme, "https");
}

/// The port in `HOST[:PORT]`, or 0 for none and for the usual ones. None if it is out of range.
std::optional<std::uint16_t> unusual_port_in(std::string_view authority) {
  const std::size_t colon = authority.find_last_of(":]");
  std::uint16_t port = 0;
  if (colon < authority.size() - 1 && authority[colon] == ':' &&
      std::from_chars(&authority[colon + 1], authority.end(), port).ec != std::errc{}) {
    return std::nullopt;
  }
  return port == 80 || port == 443 ? 0 : port;
}

/// As `host_in`, but it also refuses a port or an address in numbers that no URL can have.
std::optional<std::string> checked_host_in(std::string_view authority) {
  auto host = host_in(authority);
  if (!host || !unusual_port_in(authority)) return std::nullopt;
  const std::string_view name = *host;
  const bool is_ipv6 = name.starts_with('[');
  const bool is_ipv4 =
      name.find_first_not_of("0123456789", name.rfind('.') + 1) == std::string_view::npos;
  if ((is_ipv4 || is_ipv6) && !IpAddress::parse(is_ipv6 ? name.substr(1, name.size() - 2) : name)) {
    return std::nullopt;
  }
  return host;
}

bool is_same_authority(std::string_view one, std::string_view other) {
  return one == other ||
         (host_in(one) == host_in(other) && unusual_port_in(one) == unusual_port_in(other));
}

[[noreturn]] void refuse_rewrite(std::string_view place, const OriginUrl& origin) {
  throw Error{"it passes the request on to " + quote(place) + ", which is neither this site nor " +
              "its origin " + origin.server() + origin.prefix + "; to reach another server, call " +
              "it from the function"};
}

/// The path and the query at the origin, for a function's URL or path.
std::string origin_target(std::string_view url, std::string_view site_authority,
                          const OriginUrl& origin) {
  const auto target = read_target(url);
  if (!target) throw Error{quote(url) + " is neither a URL nor a path"};
  const auto& [path, query] = *target;
  const TargetParts parts = split_target(url);
  if (parts.scheme.empty() ||
      (is_web_scheme(parts.scheme) && is_same_authority(parts.authority, site_authority))) {
    return origin.prefix + path.text + query;
  }
  if (!is_web_scheme(parts.scheme) || !is_same_authority(parts.authority, origin.authority) ||
      !(path.text + "/").starts_with(origin.prefix + "/")) {
    refuse_rewrite(url, origin);
  }
  return path.text + query;
}

/// Whether the header could make the origin send a part of the body, none, or another form of it.
bool narrows_body(std::string_view name, std::string_view method) {
  if (is_one_of(name, {"Range", "Request-Range", "If-Range", "Accept-Encoding", "Accept-Charset",
                       "A-IM", "Available-Dictionary"})) {
    return true;
  }
  // With other methods, these guard a write.
  return (method == "GET" || method == "HEAD") &&
         is_one_of(name, {"If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"});
}

bool has_underscore(const HttpRequest::Field& field) {
  return field.name.find('_') != std::string_view::npos;
}

/// An origin that reads "_" as "-", as CGI does, would let X_User stand in for X-User.
void erase_shadowing(Fields& fields) {
  if (std::ranges::none_of(fields, has_underscore)) return;
  std::set<std::string> names;
  for (const HttpRequest::Field& field : fields) {
    if (!has_underscore(field)) names.insert(as_cgi_reads(field.name));
  }
  std::erase_if(fields, [&](const HttpRequest::Field& field) {
    return has_underscore(field) && names.contains(as_cgi_reads(field.name));
  });
}

/// Without the headers that could stand in for one that a function removes. None if all may stay.
std::optional<Fields> without_disguises(const Fields& visitors) {
  if (std::ranges::none_of(visitors, has_underscore)) return std::nullopt;
  Fields fields = visitors;
  erase_shadowing(fields);
  std::erase_if(fields, [](const HttpRequest::Field& field) {
    return has_underscore(field) && as_cgi_reads(field.name).starts_with("x-");
  });
  return fields;
}

void read_response(std::string_view packed, Verdict& verdict) {
  FieldReader reader = open_head(packed);
  const std::string_view status = need_field(reader);
  HttpResponse& response = verdict.response.emplace(HttpResponse{.status = 0});
  const char* end = std::from_chars(status.begin(), status.end(), response.status).ptr;
  // A gateway takes 421 for the word that the app has moved.
  if (end != status.end() || response.status < 200 || response.status > 599 ||
      response.status == 421) {
    throw Error{quote(status) + " cannot be a response's status"};
  }
  const Fields fields = checked_headers(reader);
  for_end_to_end(fields, [&](std::string_view name, std::string_view value) {
    response.has_date |= equal_ignoring_case(name, "Date");
    response.add_field(name, value);
  });
  for (const auto& [name, value] : fields) {
    if (!equal_ignoring_case(name, "Content-Length")) continue;
    std::uint64_t size = 0;
    const auto read = std::from_chars(value.begin(), value.end(), size);
    if (read.ec == std::errc{} && read.ptr == value.end()) verdict.stated_size = size;
  }
}

Verdict::Start unpack_start(std::string_view packed) {
  FieldReader reader{packed};
  const auto next = [&] { return std::string{need_field(reader)}; };
  Verdict::Start start{next(), next(), next()};
  while (!reader.is_done()) start.params.push_back({next(), next()});
  return start;
}

}  // namespace

Arrival::Arrival(const HttpRequest& given, Visitor who)
    : request{given}, visitor{who}, authority{authority_of(given)} {
  if (request.method == "CONNECT") throw HttpError{501, "this is no forward proxy"};
  // An origin may read "post" as POST, which would get it past the route for that method.
  if (std::ranges::any_of(request.method, [](char c) { return c >= 'a' && c <= 'z'; })) {
    throw HttpError{400, "the method must be in upper case"};
  }
  if (request.method == "OPTIONS" && request.target == "*") throw HttpError{204, ""};
  if (const std::string_view scheme = split_target(request.target).scheme; !scheme.empty()) {
    if (!is_web_scheme(scheme)) throw HttpError{400, "the URL's scheme must be http or https"};
    // RFC 9110, section 7.4, and RFC 9112, section 3.2.
    if (equal_ignoring_case(scheme, "https") && !visitor.has_tls) {
      throw HttpError{421, "an https URL needs a connection with TLS"};
    }
    if (const auto given_host = request.field("Host").value_or("");
        !given_host.empty() && !checked_host_in(given_host)) {
      throw HttpError{400, "the host is malformed"};
    }
  } else if (authority.empty() && request.is_version_1_0) {
    authority = "localhost";
  }
  auto named = checked_host_in(authority);
  if (!named) throw HttpError{400, "the host is malformed"};
  host = std::move(*named);
  auto target = read_target(request.target);
  if (!target) throw HttpError{400, "the path is malformed"};
  std::tie(path, query) = std::move(*target);
  refuse_circles(request);
}

std::string Arrival::site(const Forwarding& forwarding) const {
  return (forwarding.has_tls ? "https://" : "http://") + std::string{authority};
}

std::string Arrival::packed(const Forwarding& forwarding) const {
  constexpr std::size_t usual_size = 512;
  std::string fields;
  fields.reserve(usual_size);
  add_field(fields, request.method);
  add_field(fields, site(forwarding) + path.text + query);
  const auto add = [&](std::string_view name, std::string_view value) {
    add_lower_case(fields, name);
    add_field(fields, value);
  };
  add("host", authority);
  const std::optional<Fields> undisguised = without_disguises(request.fields);
  for_end_to_end(undisguised ? *undisguised : request.fields,
                 [&](std::string_view name, std::string_view value) {
                   if (!is_one_of(name, {"Host", "Expect", "Sakia-Visit", "Sakia-Incarnation"}) &&
                       forwarding.passes(name)) {
                     add(name, value);
                   }
                 });
  add("x-forwarded-for", forwarding.senders);
  add("x-forwarded-host", forwarding.host.value_or(authority));
  add("x-forwarded-proto", forwarding.has_tls ? "https" : "http");
  return fields;
}

ProxiedRequest origin_request(std::string_view packed, std::string_view site,
                              const OriginUrl& origin, bool needs_whole_body) {
  FieldReader reader = open_head(packed);
  ProxiedRequest request;
  request.method = need_field(reader);
  if (!is_http_token(request.method) || request.method == "CONNECT") {
    throw Error{quote(request.method) + " cannot be a method"};
  }
  const std::string_view site_authority = split_target(site).authority;
  request.target = origin_target(need_field(reader), site_authority, origin);
  request.host = origin.authority;
  Fields fields = checked_headers(reader);
  erase_shadowing(fields);
  for_end_to_end(fields, [&](std::string_view name, std::string_view value) {
    const auto is = [&](std::string_view other) { return equal_ignoring_case(name, other); };
    if (is("Host") && !is_same_authority(value, site_authority) &&
        !is_same_authority(value, origin.authority)) {
      refuse_rewrite(value, origin);
    }
    if (is("Host") || is("Expect")) return;
    if (needs_whole_body && narrows_body(as_cgi_reads(name), request.method)) return;
    std::uint64_t hops = 0;
    const bool counts_hops = is("Max-Forwards") &&
                             (request.method == "OPTIONS" || request.method == "TRACE") &&
                             std::from_chars(value.begin(), value.end(), hops).ec == std::errc{};
    request.fields.append(name).append(": ");
    request.fields += counts_hops && hops > 0 ? std::to_string(hops - 1) : std::string{value};
    request.fields += "\r\n";
  });
  if (needs_whole_body) request.fields += "accept-encoding: identity\r\n";
  request.fields += "via: 1.1 sakia\r\n";
  return request;
}

std::string pack_response(const HttpResponse& response) {
  std::string fields;
  add_field(fields, std::to_string(response.status));
  for (std::string_view rest = response.fields; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    line.remove_suffix(1);
    add_lower_case(fields, take_until(line, ':'));
    add_field(fields, trimmed(line));
  }
  return fields;
}

void relocate(ResponseHead& head, const OriginUrl& origin, const std::string& site) {
  for (auto& [name, value] : head.fields) {
    if (!equal_ignoring_case(name, "Location")) continue;
    const auto is_under = [&url = value](const std::string& base) {
      return !base.empty() && url.starts_with(base) &&
             (url + "/").find_first_of("/?#", base.size()) == base.size();
    };
    for (const std::string& base : {origin.server() + origin.prefix, origin.prefix}) {
      if (!is_under(base)) continue;
      value.replace(0, base.size(), site);
      break;
    }
  }
}

Verdict::Verdict(std::vector<ObjectPtr> replies) {
  using namespace http::detail;
  for (ObjectPtr& reply : replies) {
    const std::string_view key = reply->ref().key;
    const std::string_view bytes = reply->payload().bytes();
    if ((key == response_key || key == next_key) && (response || next)) {
      throw Error{"it has responded or passed the request on twice"};
    }
    if (key == response_key) {
      read_response(bytes, *this);
    } else if (key == next_key) {
      next = bytes;
    } else if (key == body_key) {
      replaces_body = true;
    } else if (key != start_key) {
      body.push_back(std::move(reply));
    } else if (starts.size() < most_starts) {
      starts.push_back(unpack_start(bytes));
    } else {
      throw Error{"it has started more than the limit of " + counted(most_starts, "request")};
    }
  }
}

HttpResponse plain_error(int status) {
  HttpResponse response{.status = status};
  response.body = std::to_string(status) + " " + std::string{reason_phrase(status)} + "\n";
  response.add_field("Content-Type", "text/plain; charset=utf-8");
  if (status == 503) response.add_field("Retry-After", "1");
  return response;
}

}  // namespace sakia::impl
