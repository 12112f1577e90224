#include "connectors/source_folder.hpp"

#include "core/text.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <memory>
#include <tuple>

namespace sakia::impl {
namespace {

std::int64_t nanoseconds_in(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

FileState FileState::of(const struct stat& status) {
  return {static_cast<std::uint64_t>(status.st_size), nanoseconds_in(status.st_mtim)};
}

std::int64_t file_time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return nanoseconds_in(now);
}

SourceFolder::SourceFolder(const ConnectorContext& context, std::filesystem::path path)
    : context_{context}, path_{std::move(path)} {}

std::vector<SourceFolder::Entry> SourceFolder::list() {
  const std::filesystem::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  try {
    const int fd = context_.open_file(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && errno != ENOENT) throw_errno("cannot read the folder " + quote(folder.native()));
    fd_ = Fd{fd};
  } catch (const Error&) {
    if (has_wildcard(pattern_)) throw;
    return list_file();
  }
  if (!fd_) return {};
  struct stat status {};
  if (::fstat(fd_.get(), &status) == 0) device_ = status.st_dev;

  const std::unique_ptr<DIR, int (*)(DIR*)> names{
      ::fdopendir(::fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)), ::closedir};
  std::vector<Entry> entries;
  while (names) {
    errno = 0;
    const dirent* next = ::readdir(names.get());  // NOLINT(concurrency-mt-unsafe): its own stream
    if (next == nullptr) break;
    if (::fstatat(fd_.get(), next->d_name, &status, 0) == 0) add(entries, next->d_name, status);
  }
  if (!names || errno != 0) throw_errno("cannot read the folder " + quote(folder.native()));

  // Of a file's names, one that matches stays.
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.inode, b.matches, a.name) < std::tie(b.inode, a.matches, b.name);
  });
  const auto same_file = [](const Entry& a, const Entry& b) { return a.inode == b.inode; };
  entries.erase(std::unique(entries.begin(), entries.end(), same_file), entries.end());
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

std::vector<SourceFolder::Entry> SourceFolder::list_file() const {
  std::vector<Entry> entries;
  const Fd file{context_.open_file(path_, O_RDONLY | O_NONBLOCK)};
  struct stat status {};
  if (file && ::fstat(file.get(), &status) == 0) {
    add(entries, pattern_, status);
  } else if (errno != ENOENT) {
    throw_errno("cannot read " + quote(path_.native()));
  }
  return entries;
}

void SourceFolder::add(std::vector<Entry>& entries, std::string name,
                       const struct stat& status) const {
  if (S_ISREG(status.st_mode)) {
    const bool matches =
        name == pattern_ || ::fnmatch(pattern_.c_str(), name.c_str(), FNM_PERIOD) == 0;
    entries.push_back({std::move(name), inode_of(status), FileState::of(status), matches});
  } else if (name == pattern_) {
    throw Error{quote(path_.native()) + (S_ISDIR(status.st_mode)
                                             ? " is a folder; end the path in \"/*\" for its files"
                                             : " is not a regular file")};
  }
}

std::uint64_t SourceFolder::inode_of(const struct stat& status) const {
  // A device's number may change at a boot, so it counts only for links that leave the folder's.
  constexpr unsigned device_shift = 44;
  if (status.st_dev == device_.value_or(status.st_dev)) return status.st_ino;
  return status.st_ino ^ (std::uint64_t{status.st_dev} << device_shift);
}

Fd SourceFolder::open(const std::string& name, std::uint64_t inode) const {
  const std::filesystem::path path = path_.parent_path() / name;
  Fd file{context_.open_file(path, O_RDONLY | O_NONBLOCK)};
  if (!file && errno != ENOENT) throw_errno("cannot read " + quote(path.native()));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || inode_of(status) != inode) return {};
  return file;
}

}  // namespace sakia::impl
