// A `[[triggers]]` entry's kind and settings, for `Workflow`. docs/triggers.md explains each kind.
#pragma once

#include <sakia/settings.hpp>
#include <sakia/time.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia {

namespace impl {
class WorkflowReader;
}
namespace detail {
class Composer;
class ManifestWriter;
}  // namespace detail

/// When a bucket's objects start a function. It is checked as its workflow is loaded.
class Rule {
 public:
  /// Any kind with any settings, spelled as in a manifest.
  explicit Rule(std::string kind, Settings settings = {})
      : kind_{std::move(kind)}, settings_{std::move(settings)} {}

  /// This rule, and: if the function `source` has started and its output has not come `after` that
  /// long, another attempt starts beside it.
  [[nodiscard]] Rule rerun(std::string source, Duration after) const {
    Rule rule = *this;
    rule.rerun_.emplace(std::move(source), after);
    return rule;
  }

 private:
  friend class impl::WorkflowReader;
  friend class detail::Composer;
  friend class detail::ManifestWriter;

  std::string kind_;
  Settings settings_;
  std::optional<std::pair<std::string, Duration>> rerun_;
};

inline Rule immediate() { return Rule{"immediate"}; }
inline Rule by_name(std::string key) { return Rule{"by_name", {{"key", std::move(key)}}}; }
inline Rule by_set(std::vector<std::string> keys) {
  return Rule{"by_set", {{"keys", std::move(keys)}}};
}
inline Rule redundant(std::int64_t k, std::int64_t n) {
  return Rule{"redundant", {{"k", k}, {"n", n}}};
}
inline Rule dynamic_join() { return Rule{"dynamic_join"}; }
inline Rule dynamic_group() { return Rule{"dynamic_group"}; }

inline Rule by_batch_size(std::int64_t size, std::optional<Duration> linger = {}) {
  Settings settings{{"size", size}};
  if (linger) settings.values["linger"] = *linger;
  return Rule{"by_batch_size", std::move(settings)};
}

/// `settings` are the further keys of a manifest's entry, such as those for event time.
inline Rule by_time(Duration window, Settings settings = {}) {
  settings.values["window"] = window;
  return Rule{"by_time", std::move(settings)};
}

/// Fires for each group once it has had no object for `gap`. `settings` are as for `by_time`.
inline Rule by_session(Duration gap, Settings settings = {}) {
  settings.values["gap"] = gap;
  return Rule{"by_session", std::move(settings)};
}

/// A trigger or bucket actor from `RuntimeOptions::extensions` or a plug-in.
inline Rule custom(std::string type, Settings settings = {}) {
  settings.values["type"] = std::move(type);
  return Rule{"custom", std::move(settings)};
}

}  // namespace sakia
