#pragma once

#include <functional>
#include <string>
#include <thread>

namespace sakia::impl {

/// While it lives, and from its second second on, keeps a line on standard error up to date, if
/// that is a terminal.
class Progress {
 public:
  /// `describe` is called on another thread.
  explicit Progress(std::function<std::string()> describe);

 private:
  std::jthread thread_;
};

}  // namespace sakia::impl
