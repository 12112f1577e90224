#include "net/http/http_message.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace sakia::impl {
namespace {

/// Takes a quoted string from the start of `rest`. Browsers do not escape backslashes, so only one
/// before a quote or another backslash escapes.
std::string take_quoted(std::string_view& rest) {
  std::string text;
  for (std::size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return text;
    }
    if (rest.substr(i).starts_with(R"(\")") || rest.substr(i).starts_with(R"(\\)")) ++i;
    text += rest[i];
  }
  throw UsageError{"the parameter " + quote(rest) + " lacks its closing quote"};
}

}  // namespace

std::optional<std::string_view> HttpRequest::field(std::string_view name) const {
  std::optional<std::string_view> found;
  for (const Field& field : fields) {
    if (!equal_ignoring_case(field.name, name)) continue;
    if (found) throw HttpError{400, "the header " + std::string{name} + " is given more than once"};
    found = field.value;
  }
  return found;
}

void HttpResponse::add_field(std::string_view name, std::string_view value) {
  if (std::ranges::any_of(value, [](char c) { return c == '\r' || c == '\n' || c == '\0'; })) {
    throw Error{"the header " + std::string{name} + " cannot hold " + quote(value)};
  }
  constexpr std::size_t usual_size = 160;
  if (fields.empty()) fields.reserve(usual_size);
  fields.append(name).append(": ").append(value).append("\r\n");
}

std::string HttpResponse::field(std::string_view name) const {
  std::string list;
  for (std::string_view rest = fields; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    line.remove_suffix(1);
    if (!equal_ignoring_case(take_until(line, ':'), name)) continue;
    list.append(list.empty() ? "" : ", ") += trimmed(line);
  }
  return list;
}

void HttpResponse::erase_fields(std::initializer_list<std::string_view> names) {
  std::string kept;
  for (std::string_view rest = fields; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    if (!is_one_of(line.substr(0, line.find(':')), names)) kept.append(line) += '\n';
  }
  fields = std::move(kept);
}

bool is_idempotent(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "PUT" || method == "DELETE" ||
         method == "OPTIONS" || method == "TRACE";
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(left, right, {}, lower, lower);
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [name](std::string_view other) {
    return other.size() == name.size() && equal_ignoring_case(other, name);
  });
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view without_parameters(std::string_view value) {
  return trimmed(value.substr(0, value.find(';')));
}

std::optional<std::string> field_parameter(std::string_view value, std::string_view name) {
  for (std::size_t at = 0; (at = value.find(';')) != std::string_view::npos;) {
    value.remove_prefix(at + 1);
    const std::size_t sign = value.find_first_of("=;");
    if (sign == std::string_view::npos || value[sign] == ';') continue;
    const std::string_view key = trimmed(value.substr(0, sign));
    value = trimmed(value.substr(sign + 1));
    std::string text =
        value.starts_with('"') ? take_quoted(value) : std::string{without_parameters(value)};
    if (equal_ignoring_case(key, name)) return text;
  }
  return std::nullopt;
}

void append_chunk(std::string& out, std::string_view piece) {
  std::array<char, 16> digits{};
  out.append(digits.begin(), std::to_chars(digits.begin(), digits.end(), piece.size(), 16).ptr);
  out.append("\r\n").append(piece).append("\r\n");
}

TargetParts split_target(std::string_view target) {
  const std::size_t colon = target.find_first_of(":/?#");
  if (colon == 0 || colon == std::string_view::npos || !target.substr(colon).starts_with("://")) {
    return {.rest = target};
  }
  const std::string_view after = target.substr(colon + 3);
  const std::string_view authority = after.substr(0, after.find_first_of("/?#"));
  return {target.substr(0, colon), authority, after.substr(authority.size())};
}

std::string without_origin(std::string_view target) {
  const TargetParts parts = split_target(target);
  const bool lacks_path = !parts.scheme.empty() && !parts.rest.starts_with('/');
  return (lacks_path ? "/" : "") + std::string{parts.rest};
}

std::string percent_encoded(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (is_letter || (c >= '0' && c <= '9') || c == '-' || c == '_') {
      encoded += c;
    } else {
      encoded.append({'%', digits[byte / 16], digits[byte % 16]});
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; (at = text.find('%')) != std::string_view::npos;) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
    if (end - digits.begin() != 2) {
      throw UsageError{quote(text.substr(at, 3)) + " is not percent-encoded; write % as %25"};
    }
    decoded.append(text.substr(0, at)) += static_cast<char>(byte);
    text.remove_prefix(at + 3);
  }
  decoded += text;
  return decoded;
}

}  // namespace sakia::impl
