#pragma once

#include "core/log.hpp"

#include <mutex>
#include <string>

namespace sakia::impl {

/// Takes the process's log for as long as it lives.
class LogCapture final : LogTaker {
 public:
  LogCapture() { divert_log(this, LogLevel::info); }
  LogCapture(const LogCapture&) = delete;
  virtual ~LogCapture() { divert_log(nullptr); }

  [[nodiscard]] std::string text() const {
    const std::lock_guard lock{mutex_};
    return text_;
  }

 private:
  void take(LogLevel /*level*/, std::string_view message, const LogContext& /*context*/) override {
    const std::lock_guard lock{mutex_};
    text_.append(message).append("\n");
  }

  mutable std::mutex mutex_;
  std::string text_;
};

}  // namespace sakia::impl
