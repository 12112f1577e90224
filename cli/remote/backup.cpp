#include "buckets/stored_secrets.hpp"
#include "cli/console.hpp"
#include "cli/early_exit.hpp"
#include "cli/remote/commands.hpp"
#include "core/backup_format.hpp"
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "sdk/client/backup_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

namespace sakia::impl::remote {
namespace {

namespace fs = std::filesystem;

/// For the server to copy its database, before the first byte comes.
constexpr Duration backup_time = std::chrono::hours{6};

/// Takes the place of its file only once it is whole and on disk.
class BackupDraft final : public BodySink {
 public:
  explicit BackupDraft(const fs::path& file)
      : path_{file},
        draft_{file.string() + ".draft-" + std::to_string(random_origin())},
        failure_{"cannot write " + file.string()},
        file_{checked_fd(
            ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600),
            failure_.c_str())} {}
  BackupDraft(const BackupDraft&) = delete;
  BackupDraft& operator=(const BackupDraft&) = delete;
  ~BackupDraft() { discard(); }

  void restart() override {
    if (::ftruncate(file_.get(), 0) != 0) throw_errno(failure_);
  }
  void take(std::string_view bytes) override { write_all(file_.get(), bytes, path_.native()); }

  void keep() {
    check_backup(draft_);
    if (::fsync(file_.get()) != 0 || ::rename(draft_.c_str(), path_.c_str()) != 0) {
      throw_errno(failure_);
    }
    const Fd folder{::open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC)};
    if (folder && ::fsync(folder.get()) != 0 && errno != EINVAL) throw_errno(failure_);
  }
  void discard() const { ::unlink(draft_.c_str()); }

 private:
  const fs::path path_;
  const fs::path draft_;
  const std::string failure_;
  const Fd file_;
};

void refuse_other_file(const fs::path& file) {
  if (file == "-") throw UsageError{"a backup goes to a file, and not to standard output"};
  if (std::error_code absent; !fs::exists(file, absent)) return;
  if (fs::is_regular_file(file)) {
    std::string start(backup_mark.size(), '\0');
    std::ifstream{file}.read(start.data(), std::ssize(start));
    if (start == backup_mark || fs::is_empty(file)) return;
  }
  throw UsageError{quote(file.native()) + " exists and is no backup; name another file"};
}

}  // namespace

void backup(CommandContext& command) {
  const fs::path file = command.given.required("FILE");
  refuse_other_file(file);
  BackupDraft draft{file};
  exit_early_on_signals();
  const LastWork leave_nothing{[&] { draft.discard(); }};
  command.connection.ask(
      {.method = "GET", .target = {"backup"}, .sink = &draft, .hold = backup_time});
  draft.keep();
  console().print("wrote " + one_line(file.native()) + ", " + format_size(fs::file_size(file)) +
                  "\n");
  const Json stored = command.get({"secrets"});
  if (stored["secrets"].items().empty()) return;
  console().print("its secrets are encrypted; to restore them, keep a copy of the server's " +
                  one_line(stored["key_file"].text() + " (key " + stored["key_id"].text() + ")") +
                  "\n");
}

void restore(const Arguments& given) {
  const std::string file = given.required("FILE");
  if (!given.has("--data-dir")) {
    throw UsageError{
        "say where it goes: --data-dir DIR for a server, or --config FILE for a cluster"};
  }
  const std::string folder = given.text("--data-dir");
  restore_backup(file, folder);
  console().print("restored; to start: sakia serve --data-dir " + one_line(folder) + "\n");
  console().print(describe_secret_keys(read_secrets(*open_sqlite_store(folder))));
}

}  // namespace sakia::impl::remote
