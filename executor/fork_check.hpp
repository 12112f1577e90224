#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace sakia::impl {

/// Finds what code has left in this process that a fork would lose, or would share between
/// executors. Make it before the code runs.
class ForkCheck {
 public:
  ForkCheck();

  /// The first such thing, in words that follow "the initialiser", such as "leaves threads".
  [[nodiscard]] std::optional<std::string> find_obstacle() const;

 private:
  [[nodiscard]] bool has_lasting_threads() const;

  std::size_t threads_;
};

}  // namespace sakia::impl
