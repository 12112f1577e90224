#pragma once

#include "net/async/thread_pool.hpp"
#include "net/http/responder.hpp"

#include <filesystem>
#include <memory>

namespace sakia::impl {

/// Answers with backups, which it makes on a thread of its own.
class BackupSender {
 public:
  /// The server must have locked the folder.
  explicit BackupSender(std::filesystem::path data_folder);

  /// Only on the server's thread.
  void answer(const Responder& responder);

 private:
  const std::filesystem::path data_folder_;
  /// Lives while a backup is made or sent. Each takes room on the disk, so there is one at most.
  std::weak_ptr<const void> permit_;
  ThreadPool thread_{1};
};

}  // namespace sakia::impl
