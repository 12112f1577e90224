#include "server/api/query.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/http_message.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::string_view param_prefix = "param.";

std::string decoded(std::string_view text) {
  std::string spaced{text};
  std::ranges::replace(spaced, '+', ' ');
  return percent_decoded(spaced);
}

void refuse_unless_listed(const std::string& key, std::string_view listed_as,
                          std::string_view keys) {
  for (std::string_view rest = keys; !rest.empty();) {
    if (take_until(rest, ' ') == listed_as) return;
  }
  std::vector<std::string> valid;
  while (!keys.empty()) valid.emplace_back(take_until(keys, ' '));
  throw UsageError{"unknown query key " + quote(key) +
                   (valid.empty() ? "; this route takes none" : suggest(key, valid))};
}

}  // namespace

Query::Query(std::string_view text, std::string_view keys) {
  while (!text.empty()) {
    std::string_view pair = take_until(text, '&');
    if (pair.empty()) continue;
    std::string key = decoded(take_until(pair, '='));
    const bool is_param = key.starts_with(param_prefix) && key.size() > param_prefix.size();
    refuse_unless_listed(key, is_param ? std::string_view{"param.NAME"} : key, keys);
    if (is_param) {
      params_.emplace_back(key.substr(param_prefix.size()), decoded(pair));
    } else if (find(key) == nullptr) {
      values_.emplace_back(std::move(key), decoded(pair));
    } else {
      throw UsageError{"the query gives " + key + " more than once"};
    }
  }
}

const std::string* Query::find(std::string_view key) const {
  const auto found = std::ranges::find(values_, key, &Params::value_type::first);
  return found == values_.end() ? nullptr : &found->second;
}

std::optional<std::string> Query::text(std::string_view key) const {
  return parsed(key, [](std::string_view value) {
    if (value.empty()) throw UsageError{"it must not be empty"};
    return std::string{value};
  });
}

bool Query::flag(std::string_view key) const {
  const auto parse = [](std::string_view value) {
    if (value == "1" || equal_ignoring_case(value, "true")) return true;
    if (value == "0" || equal_ignoring_case(value, "false")) return false;
    throw UsageError{quote(value) + " is neither true nor false"};
  };
  return parsed(key, parse).value_or(false);
}

std::optional<std::uint64_t> Query::number(std::string_view key, std::uint64_t least,
                                           std::uint64_t most) const {
  return parsed(key, [=](std::string_view value) { return parse_count(value, least, most); });
}

Duration Query::duration(std::string_view key) const {
  return parsed(key, parse_duration).value_or(Duration{});
}

std::optional<Duration> Query::timeout() const { return parsed("timeout", parse_timeout); }

}  // namespace sakia::impl
