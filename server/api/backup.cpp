#include "server/api/backup.hpp"

#include "buckets/journal/reader.hpp"
#include "buckets/journal/sqlite/sqlite.hpp"
#include "core/backup_format.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "net/http/object_stream.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* backup_draft_name = "backup-draft";
constexpr int most_backup_tries = 10;

/// The folders of the versions that the database in `folder` names, from there.
std::set<fs::path> code_folders_in(const fs::path& folder) {
  std::set<fs::path> folders;
  for (const StoredApp& app : JournalReader{[&] { return open_sqlite_store(folder); }}.apps()) {
    for (const StoredVersion& version : app.versions) {
      folders.insert(fs::path{"versions"} / std::to_string(version.number) / "files");
    }
  }
  return folders;
}

/// Copies the database and the code to `draft`, and gives the folders of the code. Gives none if a
/// deploy or a deletion came between the two.
std::optional<std::set<fs::path>> copy_one_moment(const fs::path& data, const fs::path& draft) {
  sqlite::Database database{data / database_name, limits::database_lock_time};
  const sqlite::Transaction moment{database, sqlite::Transaction::Mode::read};
  database.number("SELECT count(*) FROM sqlite_schema");  // The moment is that of the first read.

  // A version's files are whole from before the database names it until after it no longer does.
  std::set<fs::path> copied;
  for (const fs::path& code : code_folders_in(data)) {
    fs::create_directories(draft / code);
    std::error_code error;
    fs::copy(data / code, draft / code, fs::copy_options::recursive, error);
    if (!code_folders_in(data).contains(code)) continue;
    if (error) throw fs::filesystem_error{"", data / code, error};
    copied.insert(code);
  }
  database.copy_to(draft / database_name);
  std::set<fs::path> needed = code_folders_in(draft);
  if (!std::ranges::includes(copied, needed)) return std::nullopt;
  return needed;
}

template <class Take>
void read_in_parts(const fs::path& path, Take take) {
  const Fd file = checked_fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read a copy");
  std::string part(std::min<std::uint64_t>(fs::file_size(path), limits::mib), '\0');
  while (const std::size_t size = read_some(file.get(), part, path.native())) {
    take(std::string_view{part.data(), size});
  }
}

/// Appends the folders and the checksum to the copy of the database.
Backup assemble_backup(const fs::path& draft, const BackupDraft& contents) {
  const fs::path database = draft / database_name;
  Backup backup{std::string{contents.first_line} +
                    encode_object_head(database_name, "", std::nullopt, fs::file_size(database)),
                checked_fd(::open(database.c_str(), O_RDWR | O_APPEND | O_CLOEXEC),
                           "cannot open the copy of the database")};
  BackupChecksum checksum;
  checksum.add(backup.head);
  read_in_parts(database, [&](std::string_view bytes) { checksum.add(bytes); });
  const auto append = [&](std::string_view bytes) {
    checksum.add(bytes);
    write_all(backup.rest.get(), bytes, database.native());
  };
  for (const fs::path& folder : contents.folders) {
    for (const auto& file : fs::recursive_directory_iterator{draft / folder}) {
      if (!file.is_regular_file()) continue;
      const bool may_run = (file.status().permissions() & fs::perms::owner_exec) != fs::perms::none;
      append(encode_object_head(file.path().lexically_relative(draft).native(),
                                may_run ? executable_group : "", std::nullopt, file.file_size()));
      read_in_parts(file, append);
    }
  }
  write_all(backup.rest.get(), checksum.finish(), database.native());
  backup.rest_size = fs::file_size(database);
  ::lseek(backup.rest.get(), 0, SEEK_SET);
  return backup;
}

void make_empty_draft(const fs::path& draft) {
  fs::remove_all(draft);
  fs::create_directory(draft);
  fs::permissions(draft, fs::perms::owner_all);
}

}  // namespace

BackupDraft draft_server_backup(const fs::path& data_folder, const fs::path& draft) {
  for (int tries = 0; tries < most_backup_tries; ++tries) {
    if (auto code = copy_one_moment(data_folder, draft)) return {server_backup_line, *code};
    make_empty_draft(draft);
  }
  throw Error{"deploys replaced its code 10 times while that was copied; try again"};
}

Backup make_backup(const fs::path& data_folder,
                   const std::function<BackupDraft(const fs::path& draft)>& fill) {
  std::string cause;
  try {
    const fs::path draft = data_folder / backup_draft_name;
    make_empty_draft(draft);
    Backup backup = assemble_backup(draft, fill(draft));
    remove_backup_draft(data_folder);
    return backup;
  } catch (const fs::filesystem_error& error) {
    cause = "cannot copy " + error.path1().string() + ": " + error.code().message();
  } catch (const Error& error) {
    cause = error.what();
  }
  remove_backup_draft(data_folder);
  throw Error{"the server cannot make a backup: " + cause};
}

void remove_backup_draft(const fs::path& data_folder) {
  std::error_code ignored;  // The next backup says what is wrong.
  fs::remove_all(data_folder / backup_draft_name, ignored);
}

}  // namespace sakia::impl
