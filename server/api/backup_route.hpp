#pragma once

#include "net/async/thread_pool.hpp"
#include "net/http/responder.hpp"
#include "server/api/backup.hpp"

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>

namespace sakia::impl {

/// Answers with backups, which it makes on a thread of its own.
class BackupSender {
 public:
  /// Fills the empty folder `draft`. Once `is_stopping` is set, it should soon throw.
  using Drafter = std::function<BackupDraft(const std::filesystem::path& draft,
                                            const std::atomic<bool>& is_stopping)>;

  /// The server must have locked the folder. With no `drafter`, the backups are of that folder.
  explicit BackupSender(std::filesystem::path data_folder, Drafter drafter = {});
  ~BackupSender() { is_stopping_ = true; }

  /// Only on the server's thread.
  void answer(const Responder& responder);

 private:
  const std::filesystem::path data_folder_;
  const Drafter drafter_;
  std::atomic<bool> is_stopping_{false};
  /// Lives while a backup is made or sent. Each takes room on the disk, so there is one at most.
  std::weak_ptr<const void> permit_;
  ThreadPool thread_{1};
};

}  // namespace sakia::impl
