#pragma once

#include "core/fd.hpp"
#include "executor/output_reader.hpp"

#include <string>
#include <thread>

namespace sakia::impl {

/// Logs what an app's launcher and zygote print, under the app's name. It has a thread of its own,
/// since initialisers print before the node's loop knows of the app.
class ZygoteOutput {
 public:
  /// Throws `Error`.
  ZygoteOutput(std::string app, SecretsPtr secrets);
  ZygoteOutput(const ZygoteOutput&) = delete;
  ZygoteOutput& operator=(const ZygoteOutput&) = delete;
  /// Logs what is left in the pipe.
  ~ZygoteOutput();

  /// Call it once.
  Fd take_write_end() { return std::move(write_end_); }

 private:
  void run();

  const std::string app_;
  OutputReader reader_;  ///< The thread's alone.
  Fd write_end_ = reader_.take_write_end();
  const Fd stop_;
  std::thread thread_;
};

}  // namespace sakia::impl
