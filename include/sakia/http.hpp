// For functions that serve routes. See docs/edge.md.
#pragma once

#include <sakia/detail/fields.hpp>
#include <sakia/function.hpp>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::http {

/// In order, with repeats. Names compare without regard to case.
class Headers {
 public:
  using Header = std::pair<std::string, std::string>;

  Headers() = default;
  Headers(std::initializer_list<Header> headers) : all_{headers} {}

  /// The first of that name.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view name) const {
    const auto found = std::ranges::find_if(all_, [&](auto& one) { return is_named(one, name); });
    if (found == all_.end()) return std::nullopt;
    return found->second;
  }
  void add(std::string name, std::string value) {
    all_.emplace_back(std::move(name), std::move(value));
  }
  void set(std::string name, std::string value) {
    erase(name);
    add(std::move(name), std::move(value));
  }
  void erase(std::string_view name) {
    std::erase_if(all_, [&](const Header& one) { return is_named(one, name); });
  }

  [[nodiscard]] auto begin() const { return all_.begin(); }
  [[nodiscard]] auto end() const { return all_.end(); }

 private:
  static bool is_named(const Header& header, std::string_view name) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    return std::ranges::equal(header.first, name, {}, lower, lower);
  }

  std::vector<Header> all_;
};

namespace detail {

/// Throws `Fatal` if the function has no such input.
inline FieldReader head_in(const Context& ctx, std::string_view key, const char* otherwise) {
  for (const Object& input : ctx.inputs()) {
    if (input.key() == key) return FieldReader{input.text()};
  }
  throw Fatal{otherwise};
}

inline Headers read_headers(FieldReader& fields) {
  Headers headers;
  while (const auto name = fields.next()) {
    headers.add(std::string{*name}, std::string{fields.next().value_or("")});
  }
  return headers;
}

template <class Pairs>
std::string pack(std::initializer_list<std::string_view> first, const Pairs& pairs) {
  std::string fields;
  for (const std::string_view field : first) add_field(fields, field);
  for (const auto& [name, value] : pairs) {
    add_field(fields, name);
    add_field(fields, value);
  }
  return fields;
}

/// Takes "name=value" and its separator from `rest`.
inline std::pair<std::string_view, std::string_view> take_pair(std::string_view& rest,
                                                               char separator) {
  std::string_view pair = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
  while (pair.starts_with(' ')) pair.remove_prefix(1);
  const std::string_view name = pair.substr(0, pair.find('='));
  return {name, pair.substr(std::min(name.size() + 1, pair.size()))};
}

inline std::string form_decoded(std::string_view text) {
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(1)) {
    unsigned char byte = text.front() == '+' ? ' ' : text.front();
    if (byte == '%' && text.size() > 2) {
      unsigned char escaped = 0;
      if (std::from_chars(&text[1], &text[2] + 1, escaped, 16).ptr == &text[2] + 1) {
        byte = escaped;
        text.remove_prefix(2);
      }
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

inline void replace_body(Context& ctx, Context::Payload body) {
  ctx.reply({}, {.key = body_key});
  ctx.reply(body);
}

}  // namespace detail

/// What the visitor has asked. Its body is `ctx.input()`.
struct Request {
  /// Throws `Fatal` unless a route has called the function.
  explicit Request(const Context& ctx) {
    auto fields =
        detail::head_in(ctx, detail::request_key, "it reads a request, and no route has called it");
    method = fields.next().value_or("");
    std::string_view url = fields.next().value_or("");
    origin = url.substr(0, url.find('/', url.find("//") + 2));
    url.remove_prefix(origin.size());
    path = url.substr(0, url.find('?'));
    query = url.substr(std::min(path.size() + 1, url.size()));
    headers = detail::read_headers(fields);
  }

  /// The first value of that name in the query, decoded.
  [[nodiscard]] std::optional<std::string> query_value(std::string_view name) const {
    for (std::string_view rest = query; !rest.empty();) {
      const auto [key, value] = detail::take_pair(rest, '&');
      if (detail::form_decoded(key) == name) return detail::form_decoded(value);
    }
    return std::nullopt;
  }
  [[nodiscard]] std::optional<std::string_view> cookie(std::string_view name) const {
    for (std::string_view rest = headers.get("cookie").value_or(""); !rest.empty();) {
      const auto [key, value] = detail::take_pair(rest, ';');
      if (key == name) return value;
    }
    return std::nullopt;
  }

  std::string method;
  std::string origin;  ///< As the visitor knows it, such as "https://example.com".
  std::string path;    ///< Percent-encoded, as is the query.
  std::string query;   ///< Without the question mark.
  Headers headers;
};

struct Response {
  /// For `on_response`. Its body is `ctx.input()` if the route has `response_body`.
  static Response of_origin(const Context& ctx) {
    auto fields = detail::head_in(ctx, detail::response_key,
                                  "it reads the origin's response, and is no route's on_response");
    return {std::stoi(std::string{fields.next().value_or("")}), detail::read_headers(fields)};
  }

  int status = 200;
  Headers headers{};
};

/// Answers with that head. In `on_response` the origin's body follows, and otherwise any replies.
inline void respond(Context& ctx, const Response& response) {
  ctx.reply(detail::pack({std::to_string(response.status)}, response.headers),
            {.key = detail::response_key});
}
inline void respond(Context& ctx, const Response& response, Context::Payload body) {
  respond(ctx, response);
  detail::replace_body(ctx, body);
}

/// Sends the request on to the app's origin: as it came, rewritten, or with another body too.
inline void pass_on(Context& ctx) { ctx.reply({}, {.key = detail::next_key}); }
inline void pass_on(Context& ctx, const Request& request) {
  const std::string target =
      request.origin + request.path + (request.query.empty() ? "" : "?") + request.query;
  ctx.reply(detail::pack({request.method, target}, request.headers), {.key = detail::next_key});
}
inline void pass_on(Context& ctx, const Request& request, Context::Payload body) {
  pass_on(ctx, request);
  detail::replace_body(ctx, body);
}

struct StartOptions {
  sakia::detail::OptionText idempotency_key{};
  std::vector<std::pair<std::string, std::string>> params{};
};

/// Starts a durable request of this app at `entry`. It is stored before the visitor is answered.
inline void start(Context& ctx, std::string_view entry, std::string_view input,
                  const StartOptions& options = {}) {
  detail::head_in(ctx, detail::request_key, "only a route's function can start a request");
  ctx.reply(detail::pack({entry, input, options.idempotency_key}, options.params),
            {.key = detail::start_key});
}

}  // namespace sakia::http
