#pragma once

#include <sakia/time.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl {

/// Adds up, from outside, what a sandbox's processes and their files in memory take. It needs no
/// cgroup, which a server seldom may make.
class MemoryWatch {
 public:
  /// `root` leads to the sandbox's root.
  MemoryWatch(std::filesystem::path root, std::uint64_t limit)
      : root_{std::move(root)}, limit_{limit} {}

  /// Returns whether they are over the limit.
  bool look();
  /// Ends the process that took most at the last look.
  void kill_largest() const;
  /// Until the next look: about as long as it would take to fill what was left.
  [[nodiscard]] Duration pause() const;

 private:
  struct Process {
    std::filesystem::path folder;  ///< Of one of its threads.
    std::string pid;
    std::uint64_t bytes = 0;
  };

  void list_processes();
  [[nodiscard]] std::uint64_t total() const;

  std::filesystem::path root_;
  std::uint64_t limit_;
  std::uint64_t in_files_ = 0;
  std::vector<Process> processes_;
};

}  // namespace sakia::impl
