#pragma once

#include "core/fd.hpp"

#include <vector>

namespace sakia::impl {

/// The processes that were forked while a buffer was open, and so can write to it. Each inherits
/// the write end of a pipe, which closes once it and its own forks have ended or called `exec`.
class BufferSharers {
 public:
  /// Around a fork, in the parent.
  void before_fork();
  void after_fork() { write_end_ = Fd{}; }

  [[nodiscard]] bool any_alive() {
    if (!read_ends_.empty()) forget_ended();
    return has_lost_count_ || !read_ends_.empty();
  }

 private:
  void forget_ended();

  Fd write_end_;
  std::vector<Fd> read_ends_;
  bool has_lost_count_ = false;  ///< There was no descriptor for a pipe.
};

}  // namespace sakia::impl
