#pragma once

#include <sakia/source.hpp>
#include "connectors/change_watch.hpp"
#include "connectors/file_position.hpp"
#include "connectors/source_folder.hpp"

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// One partition of a file source. It stays the same when its file is renamed or copied away.
struct TrackedFile {
  [[nodiscard]] bool is_rotated() const {
    return missing_since || position.name != position.first_name;
  }
  /// Notes how its file is now.
  void see(FileState now);

  std::string partition;
  FilePosition position;
  FileState stamp{};
  Fd fd{};
  int watch = -1;
  /// By `uptime`: since when it has been neither in the folder nor written. With `fd`, it is read.
  std::optional<Duration> missing_since{};
  std::int64_t checked_at = 0;  ///< When it was last found to fit its position.

  bool may_have_lines = false;
  std::string error{};
  bool is_no_text = false;  ///< Then it has an `error`, and no lines to wait for.
  bool needs_report = true;
  bool needs_store = false;  ///< Its position has changed, with no lines.
};

/// Decides which files of a folder a source reads, and which of them it has read before.
class FileTracker {
 public:
  static constexpr std::size_t most_files = 10'000;
  static constexpr std::size_t most_open_files = 256;
  /// So long a file is looked for, or read after its deletion, before it is given up.
  static constexpr Duration patience = std::chrono::seconds{5};

  /// Both must outlive it.
  FileTracker(const ConnectorContext& context, const std::filesystem::path& path,
              const ChangeWatch& watch);

  void restore(const SourcePositions& positions);
  /// Looks at the folder. Returns false if that has changed meanwhile, and needs another look.
  bool scan(Duration now);
  /// Gives the file a descriptor. Returns false if it needs a scan first, or now has an error.
  bool open(TrackedFile& file);

  std::list<TrackedFile> files;
  std::vector<std::string> removed;  ///< Partitions. Its owner empties this.

 private:
  using Entry = SourceFolder::Entry;
  /// The entries that no tracked file has claimed, by name.
  using Unclaimed = std::map<std::string, Entry>;

  /// Returns whether that entry, which has its inode, is still the file.
  bool confirm(TrackedFile& file, const Entry& entry);
  /// Looks for a file by its content. Returns whether it has moved on to one.
  bool relocate(TrackedFile& file, Unclaimed& entries);
  /// The position in that entry of what the file has read, if it is a copy of it.
  std::optional<FilePosition> place_in(const TrackedFile& file, const Entry& entry, bool is_short);
  void attach(TrackedFile& file, const Entry& entry);
  /// Returns whether it is given up.
  bool note_missing(TrackedFile& file, Duration now, bool has_matches);

  void adopt(const Unclaimed& entries);
  /// Whether the entry only repeats the start of that file, which is yet to be truncated.
  bool is_copy(const Entry& entry, TrackedFile& of);
  TrackedFile& add(const Entry& entry, std::string first_name);

  void close(TrackedFile& file);
  /// No descriptor if it cannot be read, or has changed.
  Fd open_entry(const Entry& entry);

  const ConnectorContext& context_;
  const ChangeWatch& watch_;
  SourceFolder folder_;
  const std::uint64_t path_hash_;
  std::list<TrackedFile> foreign_;  ///< Of an earlier `path`. They count only if they are found.
  std::size_t open_count_ = 0;
  std::int64_t last_number_ = 0;
  bool is_stable_ = true;  ///< During a scan: the folder is still as it was listed.
};

}  // namespace sakia::impl
