#include "core/secrets.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace sakia::impl {
namespace {

/// Shorter parts, such as the "postgres" of a URL, would turn up in harmless text.
constexpr std::size_t secret_piece_size = 12;
/// Or a value in JSON would hide every brace.
constexpr std::size_t least_secret_line = 4;

}  // namespace

Secrets::Secrets(Values values) : values_{std::move(values)} {
  for (const auto& [name, text] : values_) {
    const std::string_view value = text;
    for (std::string_view rest = value; !rest.empty();) {
      std::string_view line = take_until(rest, '\n');
      if (line.ends_with('\r')) line.remove_suffix(1);
      const bool is_all = line.size() + 2 >= value.size();
      if (line.size() < secret_piece_size && (is_all || line.size() >= least_secret_line)) {
        short_values_.push_back(line);
      }
    }
    for (std::size_t at = 0; at + secret_piece_size <= value.size(); ++at) {
      pieces_.push_back(value.substr(at, secret_piece_size));
    }
  }
  std::ranges::sort(pieces_);
}

std::size_t Secrets::match_size(std::string_view text) const {
  if (std::ranges::binary_search(pieces_, text.substr(0, secret_piece_size))) {
    return secret_piece_size;
  }
  std::size_t longest = 0;
  for (const std::string_view value : short_values_) {
    if (text.starts_with(value)) longest = std::max(longest, value.size());
  }
  return longest;
}

std::string Secrets::redact(std::string_view text) const {
  std::string shown;
  std::size_t hidden_until = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t size = match_size(text.substr(at));
    if (at >= hidden_until) shown += size > 0 ? "[secret]" : text.substr(at, 1);
    hidden_until = std::max(hidden_until, at + size);
  }
  return shown;
}

SecretsPtr make_secrets(Secrets::Values values) {
  return values.empty() ? nullptr : std::make_shared<const Secrets>(std::move(values));
}

SecretsPtr secrets_from_environment(const std::vector<std::string>& names) {
  Secrets::Values values;
  for (const std::string& name : names) {
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): only read
    if (value != nullptr) values[name] = value;
  }
  return make_secrets(std::move(values));
}

bool is_variable_name(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
  };
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_allowed);
}

}  // namespace sakia::impl
