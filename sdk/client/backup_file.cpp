#include "sdk/client/backup_file.hpp"

#include "buckets/durable_store.hpp"
#include "core/backup_format.hpp"
#include "core/file.hpp"
#include "core/folder_lock.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "net/http/object_stream.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <set>
#include <system_error>

namespace sakia::impl::remote {
namespace {

namespace fs = std::filesystem;

/// Gives `take` what lies between the first line and the checksum, and then checks that.
void read_backup(const fs::path& path, const std::function<void(std::string_view)>& take) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!file) throw_unreadable(path.native());
  const std::string name = quote(path.native());
  if (!fs::is_regular_file(path)) throw UsageError{name + " is not a regular file"};
  std::string part;
  const auto read = [&](std::uint64_t most) -> std::string_view {
    part.resize(std::min(most, limits::mib));
    return {part.data(), read_some(file.get(), part, path.native())};
  };

  const std::string line{read(server_backup_line.size())};
  if (line != server_backup_line && line != cluster_backup_line) {
    throw UsageError{name + (line.size() > backup_mark.size() && line.starts_with(backup_mark)
                                 ? " is a backup in a format of another version; use a newer Sakia"
                                 : " is not a file that \"sakia backup\" wrote")};
  }
  BackupChecksum checksum;
  checksum.add(line);
  for (auto left = fs::file_size(path) - line.size(); left > BackupChecksum::size;) {
    const std::string_view bytes = read(left - BackupChecksum::size);
    if (bytes.empty()) break;
    checksum.add(bytes);
    take(bytes);
    left -= bytes.size();
  }
  if (read(BackupChecksum::size) == checksum.finish()) return;
  throw UsageError{"the backup " + name + " is damaged or cut short: its checksum is wrong"};
}

class BackupUnpacker final : public ObjectSink {
 public:
  explicit BackupUnpacker(fs::path folder) : folder_{std::move(folder)} {}

  void begin_object(ObjectHead head) override {
    const fs::path inner{head.key};
    const bool is_code = head.key.starts_with("versions/") &&
                         head.key.find('\0') == std::string::npos &&
                         std::find(inner.begin(), inner.end(), "..") == inner.end();
    if (!is_code && head.key != database_name && head.key != listed_apps_path) {
      throw UsageError{"the backup has " + quote(head.key) + ", which no data folder has"};
    }
    path_ = folder_ / inner;
    fs::create_directories(path_.parent_path());
    file_ = checked_fd(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              head.group == executable_group ? 0700 : 0600),
                       ("cannot write " + path_.string()).c_str());
  }
  void append(std::string_view bytes) override { write_all(file_.get(), bytes, path_.native()); }
  void end_object() override { file_ = {}; }

 private:
  const fs::path folder_;
  fs::path path_;
  Fd file_;
};

void refuse_used_folder(const fs::path& folder) {
  if (!fs::exists(folder)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
    const std::string name = entry.path().filename();
    if (name == "lost+found" || name == "server.lock") continue;
    throw UsageError{"the data folder " + folder.string() + " is not empty: it has " + quote(name) +
                     "; a restore overwrites nothing, so name a new folder"};
  }
}

/// The database comes last, so the folder never has one without its code.
void unpack_in_place(const fs::path& file, const fs::path& draft, int on_that_disk) {
  const auto sync = [&] {
    if (::syncfs(on_that_disk) != 0) throw_errno("cannot write " + draft.string());
  };
  unpack_backup(file, draft);
  sync();
  for (const char* name : {"versions", database_name}) {
    if (fs::exists(draft / name)) fs::rename(draft / name, draft.parent_path() / name);
  }
  fs::remove_all(draft);
  sync();
}

}  // namespace

void check_backup(const fs::path& file) {
  read_backup(file, [](std::string_view) {});
}

void unpack_backup(const fs::path& file, const fs::path& folder) {
  BackupUnpacker unpacker{folder};
  ObjectStreamParser parser{unpacker};
  read_backup(file, [&](std::string_view bytes) { parser.feed(bytes); });
  parser.finish();
  if (!fs::exists(folder / database_name)) throw UsageError{"the backup has no database"};
  open_sqlite_store(folder).reset();  // Refuses the format of a newer Sakia.
}

std::string describe_secret_keys(const SealedSecrets& secrets) {
  std::set<std::string> keys;
  for (const auto& [id, sealed] : secrets) keys.emplace(key_id_of(sealed));
  std::string text;
  for (const std::string& key : keys) {
    text += "its secrets need the former server's secret_key_file (key " + printable(key) +
            "); the default is ~/.config/sakia/secret.key\n";
  }
  return text;
}

void restore_backup(const fs::path& file, const fs::path& data_folder) try {
  refuse_used_folder(data_folder);
  check_backup(file);
  make_data_folder(data_folder);
  const Fd lock = lock_data_folder(data_folder);
  refuse_used_folder(data_folder);  // A server may have come and gone meanwhile.
  try {
    unpack_in_place(file, data_folder / "restore-draft", lock.get());
  } catch (...) {
    std::error_code ignored;
    for (const char* name : {database_name, "versions", "restore-draft", "server.lock"}) {
      fs::remove_all(data_folder / name, ignored);
    }
    throw;
  }
} catch (const fs::filesystem_error& error) {
  throw Error{"cannot restore into " + error.path1().string() + ": " + error.code().message()};
}

}  // namespace sakia::impl::remote
