#include "cli/given.hpp"

#include "core/text.hpp"
#include "core/units.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>

namespace sakia::impl {
namespace {

const std::string& not_empty(const std::string& name, const std::string& value) {
  if (value.empty()) throw UsageError{name + " must not be empty"};
  return value;
}

Params read_params(const Words& pairs) {
  Params params;
  for (const std::string& pair : pairs) {
    const std::size_t sign = pair.find('=');
    if (sign == 0 || sign == std::string::npos) {
      throw UsageError{"--param: " + quote(pair) + " is not of the form NAME=VALUE"};
    }
    params.emplace_back(pair.substr(0, sign), pair.substr(sign + 1));
  }
  return params;
}

}  // namespace

Words Arguments::all(std::string_view name) const {
  Words values;
  for (std::size_t i = 0; i + 1 < pairs_.size(); i += 2) {
    if (pairs_[i] == name) values.push_back(pairs_[i + 1]);
  }
  return values;
}

bool Arguments::flag(std::string_view name) const {
  return has(name) && all(name).back() == "true";
}

std::vector<std::filesystem::path> Arguments::paths(const std::string& name) const {
  std::vector<std::filesystem::path> paths;
  for (const std::string& value : all(name)) paths.emplace_back(not_empty(name, value));
  return paths;
}

std::string Arguments::text(const std::string& name) const {
  const Words values = all(name);
  if (values.size() > 1) throw UsageError{name + " is given more than once"};
  return values.empty() ? "" : not_empty(name, values.front());
}

std::string Arguments::required(const std::string& name) const {
  if (has(name)) return text(name);
  throw UsageError{name + " is missing; write: sakia " + command_ + " " + name};
}

std::optional<std::size_t> Arguments::count(const std::string& name, std::size_t most) const {
  return parsed(name, [most](std::string_view text) {
    std::size_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (end != text.data() + text.size() || count < 1 || count > most) {
      throw UsageError{quote(text) + " is not a number from 1 to " + std::to_string(most)};
    }
    return count;
  });
}

std::vector<Input> Arguments::inputs(const InputOptions& labels) const {
  const Words files = all("--input");
  if (std::ranges::count(files, "-") > 1) {
    throw UsageError{"--input - is given twice; standard input can be read once"};
  }
  InputOptions piped = labels;
  if (piped.key.empty()) piped.key = "-";
  std::vector<Input> inputs;
  for (std::size_t i = 0; i + 1 < pairs_.size(); i += 2) {
    const std::string& value = pairs_[i + 1];
    if (pairs_[i] == "--text") {
      inputs.emplace_back(value, labels);
    } else if (pairs_[i] == "--input") {
      inputs.push_back(value == "-" ? Input::descriptor(STDIN_FILENO, piped)
                                    : Input::file(not_empty("--input", value), labels));
    }
  }
  return inputs;
}

CallOptions Arguments::call_options() const {
  return {.entry = text("--entry"),
          .params = read_params(all("--param")),
          .timeout = parsed("--timeout", above_zero<parse_duration>),
          .idempotency_key = text("--idempotency-key")};
}

}  // namespace sakia::impl
