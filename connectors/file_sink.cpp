#include "connectors/file_sink.hpp"

#include "connectors/output_file.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <sstream>
#include <system_error>
#include <utility>

namespace sakia::impl {
namespace {

/// Where the next object goes.
struct OutputMark {
  static constexpr int format = 1;

  static OutputMark at_end_of(const OutputFile& file, std::uint64_t sink) {
    const std::uint64_t size = file.size();
    return {sink, file.inode(), size, file.fingerprint(size)};
  }
  static OutputMark parse(std::string_view position) {
    std::istringstream in{std::string{position}};
    int version = 0;
    OutputMark mark;
    in >> version >> mark.sink >> mark.inode >> mark.offset >> mark.fingerprint;
    if (!in || version != format) throw Fatal{"its stored position needs a newer Sakia"};
    return mark;
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{} {} {} {} {}", format, sink, inode, offset, fingerprint);
  }
  /// Whether that file has what came before the mark. It may be a copy.
  [[nodiscard]] bool fits(const OutputFile& file) const {
    return (inode == file.inode() || offset > 0) && offset <= file.size() &&
           fingerprint == file.fingerprint(offset);
  }

  std::uint64_t sink = 0;  ///< Drawn at the sink's first write.
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
  std::uint64_t fingerprint = 0;
};

/// It appends only where its stored position says that the file ends, or after bytes that are those
/// of the objects in doubt. On any other finding it has a new position stored first. A former home
/// cannot store one, so it writes only what its successor would have, in the same place.
class FileSink final : public StreamSink {
 public:
  FileSink(std::filesystem::path path, const ConnectorContext& context)
      : path_{std::move(path)}, context_{context} {
    if (Fd existing{context_.open_file(path_, open_flags)}) {
      const OutputFile checked{std::move(existing), name_};
    } else if (errno != ENOENT || !Fd{context_.open_file(folder(), O_RDONLY | O_DIRECTORY)}) {
      refuse_path(errno);
    }
  }

  SinkProgress write(const SinkBatch& batch) override {
    SinkProgress progress;
    {
      std::optional<OutputFile::Lock> lock;
      lock_current_file(lock);
      progress = batch.position.empty() ? start_at_end(random_origin(), 0)
                                        : write_at(OutputMark::parse(batch.position), batch);
    }
    if (progress.position != batch.position) file_->sync();
    return progress;
  }

 private:
  /// It must not block on a pipe, which it then refuses.
  static constexpr int open_flags = O_RDWR | O_APPEND | O_NONBLOCK | O_NOCTTY;

  [[nodiscard]] std::filesystem::path folder() const {
    return path_.has_parent_path() ? path_.parent_path() : ".";
  }

  [[noreturn]] void refuse_path(int error) const {
    if (error == ENOENT) throw UsageError{"the folder of " + name_ + " does not exist; make it"};
    const std::string text = "cannot open " + name_ + ": " + std::generic_category().message(error);
    for (const int lasting : {EACCES, EPERM, EISDIR, ENOTDIR, EROFS, ELOOP, ENAMETOOLONG, ENXIO}) {
      if (error == lasting) throw UsageError{text};
    }
    throw Error{text};
  }

  /// The file that has the name now. The name is checked under the lock, since a node that had
  /// frozen must not append to a file that its successor has left.
  void lock_current_file(std::optional<OutputFile::Lock>& lock) {
    constexpr int most_tries = 10;
    for (int tries = 0; tries < most_tries; ++tries) {
      if (!file_) {
        Fd fd{context_.open_file(path_, open_flags | O_CREAT)};
        if (!fd) refuse_path(errno);
        file_.emplace(std::move(fd), name_);
      }
      lock.emplace(*file_);
      const Fd named{context_.open_file(path_, O_PATH)};
      struct stat status {};
      if (named && ::fstat(named.get(), &status) == 0 && status.st_ino == file_->inode()) return;
      lock.reset();
      file_.reset();
    }
    throw Error{name_ + " keeps being replaced"};
  }

  SinkProgress write_at(const OutputMark& mark, const SinkBatch& batch) {
    file_->claim(mark.sink);
    const auto doubted = batch.objects.first(batch.in_doubt);
    if (mark.inode != file_->inode() && !doubted.empty()) {
      if (const auto found = finish_renamed(mark, doubted)) return start_at_end(mark.sink, *found);
    }
    if (!mark.fits(*file_)) {
      if (!doubted.empty()) {
        context_.warn(name_ + " is not the file of its last write, which was cut off; up to " +
                      counted(doubted.size(), "object") + " may be in both");
      }
      return start_at_end(mark.sink, 0);
    }
    const OutputFile::Match found = file_->match(mark.offset, doubted);
    if (!found.is_at_end) {
      context_.warn("something else has written to " + name_ + "; the sink goes on after that");
      return start_at_end(mark.sink, found.objects);
    }
    if (mark.inode != file_->inode()) sync_folder();
    file_->append(batch.objects, found);
    return {batch.objects.size(), OutputMark::at_end_of(*file_, mark.sink).text()};
  }

  [[nodiscard]] SinkProgress start_at_end(std::uint64_t sink, std::size_t written) const {
    sync_folder();
    return {written, OutputMark::at_end_of(*file_, sink).text()};
  }

  /// Null if it cannot be read, or the sandbox allows only the file.
  [[nodiscard]] std::shared_ptr<DIR> open_folder() const {
    int fd = -1;
    try {
      fd = context_.open_file(folder(), O_RDONLY | O_DIRECTORY);
    } catch (const UsageError&) {
    }
    if (fd < 0) return nullptr;
    if (DIR* entries = ::fdopendir(fd)) return {entries, ::closedir};
    ::close(fd);
    return nullptr;
  }

  /// So that a new file outlasts a power cut.
  void sync_folder() const {
    if (const auto entries = open_folder()) ::fsync(::dirfd(entries.get()));
  }

  /// The file of the mark, if it has another name in the same folder now.
  [[nodiscard]] std::optional<OutputFile> find_renamed(const OutputMark& mark) const {
    const auto entries = open_folder();
    if (!entries) return std::nullopt;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is its own
    while (const dirent* entry = ::readdir(entries.get())) {
      struct stat status {};
      if (::fstatat(::dirfd(entries.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
          status.st_ino != mark.inode || !S_ISREG(status.st_mode)) {
        continue;
      }
      const std::filesystem::path path = folder() / entry->d_name;
      if (Fd fd{context_.open_file(path, open_flags)}) {
        return OutputFile{std::move(fd), quote(path.native())};
      }
    }
    return std::nullopt;
  }

  /// Returns how many of the objects a rotated file has, once it has no part of one at its end.
  [[nodiscard]] std::optional<std::size_t> finish_renamed(
      const OutputMark& mark, std::span<const SinkObject> doubted) const {
    const std::optional<OutputFile> old = find_renamed(mark);
    if (!old) return std::nullopt;
    const OutputFile::Lock lock{*old};
    if (!mark.fits(*old)) return std::nullopt;
    OutputFile::Match found = old->match(mark.offset, doubted);
    if (found.partial > 0 && found.is_at_end) {
      old->append(doubted.first(found.objects + 1), found);
      ++found.objects;
    }
    old->sync();
    return found.objects;
  }

  const std::filesystem::path path_;
  const std::string name_ = quote(path_.native());
  const ConnectorContext& context_;
  std::optional<OutputFile> file_;
};

}  // namespace

OpenSink file_sink(const Settings& settings) {
  const std::filesystem::path path = settings.text("path");
  if (!path.has_filename() || path.native().find('\0') != std::string::npos) {
    settings.refuse("path", "must name a file");
  }
  return
      [path](const ConnectorContext& context) { return std::make_unique<FileSink>(path, context); };
}

}  // namespace sakia::impl
