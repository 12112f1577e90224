#include "connectors/file_source.hpp"

#include <sakia/source.hpp>
#include "connectors/file_tracker.hpp"
#include "connectors/line_cleaner.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/text_decoder.hpp"
#include "core/units.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::uint64_t file_batch_size = limits::mib;
constexpr std::uint64_t default_max_line = 16 * limits::mib;
constexpr Duration time_between_scans = std::chrono::milliseconds{500};

/// Empty if a file that starts so is text.
std::string why_not_text(std::string_view head) {
  head = head.substr(0, 512);
  if (const Packing* packing = packing_of(head)) {
    return std::string{"is compressed or an archive ("} + packing->name +
           "); unpack it, or leave it out of the source's path";
  }
  const bool is_hole = head.starts_with(std::string_view{"\0\0\0\0", 4});
  const std::size_t zero = head.find('\0');
  const bool has_zero = zero < head.size() && zero <= std::min(head.find('\n'), head.size()) + 1;
  if (!needs_decoding(head) && (is_hole || !has_zero)) return {};
  return "is in UTF-16 or UTF-32, or is no text; convert it to UTF-8";
}

/// The size of a text's first line, without its end.
std::uint64_t first_line_size(std::string_view text) {
  return std::min(text.find_first_of("\r\n"), text.size());
}

class FileSource final : public StreamSource {
 public:
  FileSource(const ConnectorContext& context, std::filesystem::path path, std::uint64_t max_line)
      : context_{context}, path_{std::move(path)}, max_line_{max_line} {}

  void start(const SourcePositions& positions) override { tracker_.restore(positions); }

  bool read(SourceOutput& output, Duration wait) override {
    look({});
    if (context_.is_bounded() && tracker_.files.empty() && !needs_scan_) {
      throw Error{"there is no file " + quote(path_.native())};
    }
    report(output);
    TrackedFile* file = choose();
    if (file == nullptr && context_.is_bounded() && !needs_scan_) return false;
    if (file == nullptr && !was_woken_) {
      look(std::min(wait, next_scan() - uptime()));
      report(output);
      file = choose();
    }
    was_woken_ = false;
    if (file != nullptr) read_batch(*file, output);
    report(output);
    return true;
  }

  void refresh(SourceOutput& output) override {
    look({});
    report(output);
  }

  void wake() override { watch_.wake(); }
  [[nodiscard]] std::string unit() const override { return "bytes"; }

 private:
  /// A large folder is looked at less often, so that this takes little of the time.
  [[nodiscard]] Duration next_scan() const {
    if (needs_scan_) return scanned_at_ + failed_scans_ * std::chrono::milliseconds{1};
    if (context_.is_bounded()) return Duration::max();
    if (has_new_names_) return scanned_at_ + 4 * scan_time_;
    return scanned_at_ + std::max(time_between_scans, 50 * scan_time_);
  }

  void look(Duration wait) {
    const ChangeWatch::Changes changes = watch_.wait(wait);
    has_new_names_ = has_new_names_ || changes.has_new_names;
    was_woken_ = was_woken_ || changes.was_woken;
    for (TrackedFile& file : tracker_.files) {
      if (changes.files.empty()) break;
      if (!changes.files.contains(file.watch) || !file.error.empty()) continue;
      file.may_have_lines = file.needs_report = true;
      update_stamp(file);
    }
    const Duration begun = uptime();
    if (begun < next_scan() && !changes.was_woken) return;
    has_new_names_ = false;
    needs_scan_ = !tracker_.scan(begun);
    failed_scans_ = needs_scan_ ? std::min(failed_scans_ + 1, 100) : 0;
    scanned_at_ = uptime();
    scan_time_ = scanned_at_ - begun;
  }

  static void update_stamp(TrackedFile& file) {
    struct stat status {};
    if (::fstat(file.fd.get(), &status) != 0) throw_errno("cannot read a file");
    file.see(FileState::of(status));
  }

  /// Rotated files come first, from the oldest on. The others take turns.
  TrackedFile* choose() {
    if (needs_scan_) return nullptr;
    auto& files = tracker_.files;
    auto chosen = files.end();
    for (auto file = files.begin(); file != files.end(); ++file) {
      if (!file->may_have_lines) continue;
      if (chosen == files.end() ||
          (file->is_rotated() &&
           (!chosen->is_rotated() || file->stamp.modified < chosen->stamp.modified))) {
        chosen = file;
      }
    }
    if (chosen == files.end()) return nullptr;
    if (!chosen->is_rotated()) files.splice(files.end(), files, chosen);
    return &*chosen;
  }

  void read_batch(TrackedFile& file, SourceOutput& output) {
    if (!tracker_.open(file)) return void(needs_scan_ = file.may_have_lines);
    // It may have been copied and truncated since it was empty, and then the copy comes first.
    if (file.position.offset == 0 && has_new_names_) return void(needs_scan_ = true);
    update_stamp(file);
    file.needs_report = true;
    FilePosition& position = file.position;
    const std::uint64_t left = file.stamp.size - std::min(file.stamp.size, position.offset);
    std::span<char> room;
    std::string_view text;
    for (std::uint64_t most = std::min(file_batch_size, max_line_ + 1);;) {
      room = output.reserve(std::min(left, most) + 1);
      const std::span<char> into = room.first(std::min(left, most));
      text = {room.data(), read_file_at(file.fd.get(), into, position.offset)};
      if (text.size() < most || most > max_line_ || size_of_whole_lines(text) > 0) break;
      most = std::min(4 * most, max_line_ + 1);
    }
    // After the read, since the file may have been truncated at any moment before.
    auto ends = FileEnds::read(file.fd.get(), position.offset);
    if (!ends || ends->marks() != position.marks) {
      file.checked_at = 0;
      return void(needs_scan_ = true);
    }
    file.may_have_lines = text.size() < left;
    if (refuse(file, text)) return;

    const bool is_last = context_.is_bounded() && !file.may_have_lines;
    text = text.substr(0, is_last ? text.size() : size_of_whole_lines(text));
    if (text.empty()) return;
    ends->append(text);
    FilePosition next = position;
    next.offset += text.size();
    next.marks = ends->marks();
    room[text.size()] = '\n';
    const std::size_t size = clean_lines(room.first(text.size() + (is_last ? 1 : 0)));
    output.send_lines(
        file.partition,
        {.bytes = {room.data(), size}, .key = position.name, .offset = position.offset},
        next.text());
    position = std::move(next);
  }

  /// Gives the file an error if it cannot go on with that text.
  bool refuse(TrackedFile& file, std::string_view text) const {
    const FilePosition& position = file.position;
    std::string cause = position.offset == 0 ? why_not_text(text) : "";
    file.is_no_text = !cause.empty();
    if (cause.empty() && text.size() > max_line_ && first_line_size(text) > max_line_) {
      cause = "has a line of more than " + format_size(max_line_) + " at byte " +
              std::to_string(position.offset) + "; raise the source's \"max_line\"";
    }
    file.error = cause.empty() ? "" : "the file " + quote(position.name) + " " + cause;
    if (cause.empty()) return false;
    file.may_have_lines = false;
    return true;
  }

  void report(SourceOutput& output) {
    for (TrackedFile& file : tracker_.files) {
      if (std::exchange(file.needs_report, false)) output.report(file.partition, status_of(file));
      if (std::exchange(file.needs_store, false))
        output.send(file.partition, {}, file.position.text());
    }
    for (const std::string& partition : std::exchange(tracker_.removed, {})) {
      output.remove(partition);
    }
  }

  static PartitionStatus status_of(const TrackedFile& file) {
    const FilePosition& position = file.position;
    PartitionStatus status{.label = position.name, .offset = position.offset, .is_at_end = true};
    if (file.missing_since) status.label += " (gone)";
    if (file.missing_since && !file.fd) return status;
    status.error = file.error;
    if (file.is_no_text) return status;
    status.lag = file.stamp.size - std::min(file.stamp.size, position.offset);
    status.is_at_end = !file.may_have_lines && file.error.empty();
    return status;
  }

  const ConnectorContext& context_;
  const std::filesystem::path path_;
  const std::uint64_t max_line_;
  const ChangeWatch watch_{!context_.is_bounded()};
  FileTracker tracker_{context_, path_, watch_};
  bool needs_scan_ = true;  ///< Before anything is read.
  int failed_scans_ = 0;
  bool has_new_names_ = false;
  bool was_woken_ = false;
  Duration scanned_at_{};  ///< By `uptime`.
  Duration scan_time_{};
};

}  // namespace

OpenSource make_file_source(const Settings& settings) {
  const std::filesystem::path path = settings.text("path");
  if (!path.has_filename() || path.native().find('\0') != std::string::npos) {
    settings.refuse("path", R"(must end in a file's name, or in a pattern such as "*.jsonl")");
  }
  if (path.parent_path().native().find_first_of("*?") != std::string::npos) {
    settings.refuse("path", "may have a pattern only in its last part");
  }
  const std::uint64_t max_line = settings.size("max_line", default_max_line);
  if (max_line == 0 || max_line > limits::gib) {
    settings.refuse("max_line", "must be from 1 byte to 1GiB");
  }
  return [path, max_line](const ConnectorContext& context) {
    return std::make_unique<FileSource>(context, path, max_line);
  };
}

}  // namespace sakia::impl
