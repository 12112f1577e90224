#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <filesystem>
#include <string>

namespace sakia::impl {

/// The file that takes a local server's output, run after run. Calls throw `Error`.
class ServerLogFile {
 public:
  explicit ServerLogFile(std::filesystem::path path) : path_{std::move(path)} {}

  /// The descriptor holds a lock, which all processes of the run inherit. So this waits, for up to
  /// a minute, until the last process of the run before has ended.
  [[nodiscard]] Fd open_for_run();
  /// What the latest run has written.
  [[nodiscard]] std::string text() const;
  /// The file's name and the end of `text`, for a message.
  [[nodiscard]] std::string last_words() const;

 private:
  std::filesystem::path path_;
  std::uintmax_t run_start_ = 0;
};

}  // namespace sakia::impl
