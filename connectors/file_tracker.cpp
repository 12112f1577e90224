#include "connectors/file_tracker.hpp"

#include "connectors/rotated_names.hpp"
#include "core/text.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace sakia::impl {
namespace {

/// A file's time has steps of up to this, and a write within one step does not show in it.
constexpr std::int64_t file_time_step = 2'000'000'000;

bool is_rotation_of(const std::string& name, const FilePosition& known) {
  if (is_numbered_name(name, known.first_name)) return true;
  // Such as "a-2.log", once "a.log" has been seen to become "a-1.log".
  return known.name != known.first_name && !differ_in_numbers(known.name, known.first_name) &&
         has_stem_of(known.name, known.first_name) && has_stem_of(name, known.first_name) &&
         differ_in_numbers(name, known.name);
}

using ByStem = std::multimap<std::string_view, TrackedFile*>;

/// The files that a rotation could give that name.
std::vector<TrackedFile*> rotated_to(const std::string& name, const ByStem& files) {
  std::vector<TrackedFile*> found;
  for (std::size_t at = 0; (at = name.find_first_of(".-_", at + 1)) != std::string::npos;) {
    const auto [first, last] = files.equal_range(std::string_view{name}.substr(0, at));
    for (auto file = first; file != last; ++file) {
      if (is_rotation_of(name, file->second->position)) found.push_back(file->second);
    }
  }
  return found;
}

}  // namespace

void TrackedFile::see(FileState now) {
  if (std::exchange(stamp, now) == now) return;
  needs_report = true;
  checked_at = 0;
  if (error.empty()) may_have_lines = true;
}

FileTracker::FileTracker(const ConnectorContext& context, const std::filesystem::path& path,
                         const ChangeWatch& watch)
    : context_{context},
      watch_{watch},
      folder_{context, path},
      path_hash_{stable_hash(path.native())} {}

void FileTracker::restore(const SourcePositions& positions) {
  for (const auto& [partition, text] : positions) {
    if (text.empty()) removed.push_back(partition);
    if (auto position = FilePosition::parse(text)) {
      auto& list = position->path == path_hash_ ? files : foreign_;
      list.push_back({partition, std::move(*position)});
    }
  }
}

bool FileTracker::scan(Duration now) {
  is_stable_ = true;
  Unclaimed entries;
  std::unordered_map<std::uint64_t, std::string> names;
  bool has_matches = false;
  for (Entry& entry : folder_.list()) {
    has_matches = has_matches || entry.matches;
    names[entry.inode] = entry.name;
    entries.emplace(std::string{entry.name}, std::move(entry));
  }
  watch_.add_folder(folder_.fd());

  const auto claim = [&](TrackedFile& file, bool must_match) {
    const auto name = names.find(file.position.inode);
    const auto entry = name == names.end() ? entries.end() : entries.find(name->second);
    if (entry == entries.end() || (must_match && !entry->second.matches)) return false;
    if (!confirm(file, entry->second)) return false;
    attach(file, entries.extract(entry).mapped());
    return true;
  };
  // Those that have read nothing come last, since they fit any file that has got their inode.
  std::vector<TrackedFile*> lost;
  for (TrackedFile& file : files) {
    if ((file.position.offset == 0 && !file.fd) || !claim(file, false)) lost.push_back(&file);
  }
  std::erase_if(lost, [&](auto* file) { return relocate(*file, entries); });
  std::erase_if(lost,
                [&](auto* file) { return file->position.offset == 0 && claim(*file, false); });
  for (auto next = foreign_.begin(); next != foreign_.end();) {
    if (const auto file = next++; claim(*file, true)) files.splice(files.end(), foreign_, file);
  }
  if (is_stable_) adopt(entries);

  std::erase_if(lost, [&](auto* file) { return !note_missing(*file, now, has_matches); });
  const std::set<const TrackedFile*> gone{lost.begin(), lost.end()};
  files.remove_if([&](const TrackedFile& file) { return gone.contains(&file); });
  return is_stable_;
}

bool FileTracker::confirm(TrackedFile& file, const Entry& entry) {
  const FilePosition& position = file.position;
  if (position.offset == 0) {
    return file.fd || entry.matches || has_stem_of(entry.name, position.first_name);
  }
  if (entry.stamp == file.stamp && file.checked_at > entry.stamp.modified + file_time_step) {
    return true;
  }
  const std::int64_t begun = file_time_now();
  const Fd opened = file.fd ? Fd{} : open_entry(entry);
  // One that cannot be looked into must not be taken for a new one.
  if (!file.fd && !opened) return !file.missing_since;
  if (!position.fits((file.fd ? file.fd : opened).get())) {
    close(file);
    file.position.inode = 0;  // What is there now is another partition.
    file.needs_store = true;
    return false;
  }
  file.see(entry.stamp);
  file.checked_at = begun;
  return true;
}

bool FileTracker::relocate(TrackedFile& file, Unclaimed& entries) {
  const FilePosition& known = file.position;
  if (known.offset == 0) return false;
  std::vector<const Entry*> candidates;
  for (const auto& [name, entry] : entries) {
    if (name == known.name || has_stem_of(name, known.first_name)) candidates.push_back(&entry);
  }
  std::ranges::stable_sort(candidates, {}, [](const Entry* one) { return one->stamp.modified; });
  for (const bool is_short : {false, true}) {
    for (const Entry* entry : candidates) {
      auto position = place_in(file, *entry, is_short);
      if (!position) continue;
      close(file);
      file.position = std::move(*position);
      file.needs_store = file.may_have_lines = true;
      attach(file, entries.extract(entry->name).mapped());
      return true;
    }
  }
  return false;
}

std::optional<FilePosition> FileTracker::place_in(const TrackedFile& file, const Entry& entry,
                                                  bool is_short) {
  FilePosition position = file.position;
  const std::uint64_t size = entry.stamp.size;
  if (is_short != (size < position.offset)) return std::nullopt;
  // Lines that came between a copy and the truncation may have been read, so the copy lacks them.
  if (is_short && (size == 0 || entry.stamp.modified < position.since || file.fd ||
                   !is_rotation_of(entry.name, position))) {
    return std::nullopt;
  }
  const Fd fd = open_entry(entry);
  position.offset = std::min(position.offset, size);
  const auto ends = fd ? FileEnds::read(fd.get(), position.offset) : std::nullopt;
  if (!ends) return std::nullopt;
  const FileMarks read = std::exchange(position.marks, ends->marks());
  const bool starts_alike = size >= FileEnds::size ? read.head == position.marks.head
                                                   : read.first_line == position.marks.first_line;
  if (is_short ? !starts_alike : read != position.marks) return std::nullopt;
  position.inode = entry.inode;
  return position;
}

void FileTracker::attach(TrackedFile& file, const Entry& entry) {
  FilePosition& position = file.position;
  if (position.name != entry.name || position.path != path_hash_) {
    position.name = entry.name;
    position.path = path_hash_;
    file.needs_store = file.needs_report = true;
  }
  if (std::exchange(file.missing_since, {})) file.may_have_lines = true;
  // An error is tried again only here, and not at each write.
  if (!file.error.empty() && (file.stamp != entry.stamp || (!file.fd && !file.is_no_text))) {
    file.may_have_lines = true;
  }
  file.see(entry.stamp);
  // So that it is watched, and can be read to its end if it is deleted.
  if (!context_.is_bounded() && open_count_ < most_open_files) open(file);
}

bool FileTracker::note_missing(TrackedFile& file, Duration now, bool has_matches) {
  if (file.fd && !file.position.fits(file.fd.get())) close(file);
  struct stat status {};
  const FileState before = file.stamp;
  if (file.fd && ::fstat(file.fd.get(), &status) == 0) file.see(FileState::of(status));
  if (!file.fd) file.may_have_lines = false;
  if (!file.missing_since) file.needs_report = true;
  if (!file.missing_since || file.may_have_lines || file.stamp != before) file.missing_since = now;
  // An empty folder may be one that is not mounted yet.
  if (now - *file.missing_since < patience || (!file.fd && !has_matches)) return false;

  const FilePosition& position = file.position;
  if (!file.is_no_text && (file.stamp.size != position.offset || file.stamp == FileState{})) {
    context_.warn("the file " + quote(position.name) +
                  " was deleted, truncated or replaced after " + counted(position.offset, "byte") +
                  " of whole lines had been read; anything beyond those is lost");
  }
  close(file);
  removed.push_back(file.partition);
  return true;
}

void FileTracker::adopt(const Unclaimed& entries) {
  ByStem by_stem;
  for (TrackedFile& file : files) by_stem.emplace(stem_of(file.position.first_name), &file);
  for (const auto& [name, entry] : entries) {
    std::string first_name = name;
    bool is_wanted = entry.matches;
    bool repeats = false;
    const std::vector<TrackedFile*> kin = rotated_to(name, by_stem);
    for (const TrackedFile* file : kin) {
      first_name = file->position.first_name;
      // It has come and gone between two looks.
      is_wanted = is_wanted || entry.stamp.modified >= file->position.since;
    }
    for (TrackedFile* file : kin) repeats = repeats || (is_wanted && is_copy(entry, *file));
    if (!is_stable_) return;
    if (!is_wanted || repeats) continue;
    TrackedFile& file = add(entry, std::move(first_name));
    by_stem.emplace(stem_of(file.position.first_name), &file);
  }
}

bool FileTracker::is_copy(const Entry& entry, TrackedFile& of) {
  if (context_.is_bounded() || of.is_rotated()) return false;
  const Fd copy = open_entry(entry);
  if (!copy || !open(of)) return false;
  const auto ends = FileEnds::read(copy.get(), entry.stamp.size);
  const bool is_same = ends == FileEnds::read(of.fd.get(), entry.stamp.size);
  // If it has been truncated since it was confirmed, the copy is to take its place.
  if (!ends || !of.position.fits(of.fd.get())) is_stable_ = false;
  return is_same;
}

TrackedFile& FileTracker::add(const Entry& entry, std::string first_name) {
  if (files.size() >= most_files) {
    throw Error{"more than " + std::to_string(most_files) + " files match " +
                quote(folder_.path().native()) + ", which is the limit; remove some"};
  }
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  last_number_ = std::max(last_number_ + 1, now.count());
  TrackedFile& file = files.emplace_back();
  file.partition = std::to_string(last_number_) + "-" + std::to_string(entry.inode);
  file.position = {
      .inode = entry.inode, .since = file_time_now(), .first_name = std::move(first_name)};
  attach(file, entry);
  return file;
}

bool FileTracker::open(TrackedFile& file) {
  if (file.fd) return true;
  if (file.missing_since) return false;
  try {
    file.fd = folder_.open(file.position.name, file.position.inode);
  } catch (const Error& error) {
    if (std::exchange(file.error, error.what()) != error.what()) file.needs_report = true;
    file.may_have_lines = false;
    return false;
  }
  if (!file.fd) return is_stable_ = false;
  file.watch = watch_.add_file(file.fd);
  if (++open_count_ <= most_open_files) return true;
  TrackedFile* oldest = nullptr;
  for (TrackedFile& other : files) {
    if (!other.fd || other.missing_since || &other == &file) continue;
    if (oldest == nullptr || other.stamp.modified < oldest->stamp.modified) oldest = &other;
  }
  if (oldest != nullptr) close(*oldest);
  return true;
}

void FileTracker::close(TrackedFile& file) {
  if (!std::exchange(file.fd, {})) return;
  watch_.remove_file(std::exchange(file.watch, -1));
  --open_count_;
}

Fd FileTracker::open_entry(const Entry& entry) {
  try {
    Fd fd = folder_.open(entry.name, entry.inode);
    if (!fd) is_stable_ = false;
    return fd;
  } catch (const Error&) {
    return {};  // If it is one to read, that shows the error.
  }
}

}  // namespace sakia::impl
