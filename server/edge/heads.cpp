#include "server/edge/heads.hpp"

#include <sakia/detail/fields.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/request_parser.hpp"

#include <algorithm>
#include <charconv>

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
  target = without_origin(target);
  const std::string_view written = target.substr(0, target.find('?'));
  auto path = RequestPath::parse(written);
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
  throw Error{"a head is cut short"};
}

FieldReader open_head(std::string_view packed) {
  if (packed.size() <= most_head_size) return FieldReader{packed};
  throw Error{"a head is larger than the limit of " + format_size(most_head_size)};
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
  if (authority.empty() && request.is_version_1_0) authority = "localhost";
  auto named = host_in(authority);
  if (!named) throw HttpError{400, "the host is malformed"};
  host = std::move(*named);
  auto target = read_target(request.target);
  if (!target) throw HttpError{400, "the path is malformed"};
  std::tie(path, query) = std::move(*target);
  refuse_circles(request);
}

std::string Arrival::site() const {
  return (visitor.has_tls ? "https://" : "http://") + std::string{authority};
}

std::string Arrival::packed() const {
  constexpr std::size_t usual_size = 512;
  std::string fields;
  fields.reserve(usual_size);
  add_field(fields, request.method);
  add_field(fields, site() + path.text + query);
  const auto add = [&](std::string_view name, std::string_view value) {
    add_lower_case(fields, name);
    add_field(fields, value);
  };
  add("host", authority);
  std::string senders;
  for_end_to_end(request.fields, [&](std::string_view name, std::string_view value) {
    const auto is = [&](std::string_view other) { return equal_ignoring_case(name, other); };
    if (is("X-Forwarded-For")) {
      senders.append(value) += ", ";
    } else if (!is("Host") && !is("Expect") && !is("X-Forwarded-Proto") &&
               !is("X-Forwarded-Host") && !is("Sakia-Visit") && !is("Sakia-Incarnation")) {
      add(name, value);
    }
  });
  add("x-forwarded-for", senders.append(visitor.address));
  add("x-forwarded-host", authority);
  add("x-forwarded-proto", visitor.has_tls ? "https" : "http");
  return fields;
}

ProxiedRequest origin_request(std::string_view packed, const OriginUrl& origin,
                              bool asks_for_plain) {
  FieldReader reader = open_head(packed);
  ProxiedRequest request;
  request.method = need_field(reader);
  if (!is_http_token(request.method) || request.method == "CONNECT") {
    throw Error{quote(request.method) + " cannot be a method"};
  }
  const std::string_view url = need_field(reader);
  const auto target = read_target(url);
  if (!target) throw Error{quote(url) + " is neither a URL nor a path"};
  request.target = origin.prefix + target->first.text + target->second;
  request.host = origin.authority;
  for_end_to_end(checked_headers(reader), [&](std::string_view name, std::string_view value) {
    const auto is = [&](std::string_view other) { return equal_ignoring_case(name, other); };
    if (is("Host") || is("Expect") || (asks_for_plain && is("Accept-Encoding"))) return;
    std::uint64_t hops = 0;
    const bool counts_hops = is("Max-Forwards") &&
                             (request.method == "OPTIONS" || request.method == "TRACE") &&
                             std::from_chars(value.begin(), value.end(), hops).ec == std::errc{};
    request.fields.append(name).append(": ");
    request.fields += counts_hops && hops > 0 ? std::to_string(hops - 1) : std::string{value};
    request.fields += "\r\n";
  });
  if (asks_for_plain) request.fields += "accept-encoding: identity\r\n";
  request.fields += "via: 1.1 sakia\r\n";
  return request;
}

HttpResponse unpack_response(std::string_view packed) {
  FieldReader reader = open_head(packed);
  const std::string_view status = need_field(reader);
  HttpResponse response{.status = 0};
  const char* end = std::from_chars(status.begin(), status.end(), response.status).ptr;
  // A gateway takes 421 for the word that the app has moved.
  if (end != status.end() || response.status < 200 || response.status > 599 ||
      response.status == 421) {
    throw Error{quote(status) + " cannot be a response's status"};
  }
  for_end_to_end(checked_headers(reader), [&](std::string_view name, std::string_view value) {
    response.has_date |= equal_ignoring_case(name, "Date");
    response.add_field(name, value);
  });
  return response;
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
      response = unpack_response(bytes);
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
