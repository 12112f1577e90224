#include "core/decompress.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#define ZLIB_CONST
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <zlib.h>

#include <algorithm>
#include <clocale>
#include <exception>
#include <memory>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t unpacked_part_size = 256 * limits::kib;
/// Of a zip or 7z file that comes from a pipe or another archive. Its index is at its end.
constexpr std::uint64_t largest_gathered_archive = limits::gib;

/// Finds a call of libarchive, or of the zlib that it needs.
template <class Call>
Call* library_call(const char* name) {
  static void* const library = ::dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL);
  // In the loader's own order. Node.js exports another zlib, which the system's would call into.
  void* call = ::dlsym(RTLD_DEFAULT, name);
  if (call == nullptr && library != nullptr) call = ::dlsym(library, name);
  if (call != nullptr) return reinterpret_cast<Call*>(call);
  throw Error{"compressed files need libarchive.so.13; install Debian's package libarchive13"};
}

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): it needs the name both as a type and as text
#define SAKIA_LOADED(name) library_call<decltype(::name)>(#name)

/// libarchive does not verify a gzip file's checksum, and would give wrong text for a flipped bit.
class GzipReader {
 public:
  explicit GzipReader(ByteStream packed) : packed_{std::move(packed)} {
    constexpr int gzip_only = 16 + MAX_WBITS;
    if (SAKIA_LOADED(inflateInit2_)(&stream_, gzip_only, ZLIB_VERSION, sizeof stream_) != Z_OK) {
      throw std::bad_alloc{};
    }
  }
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader() { end_(&stream_); }

  std::string_view next() {
    stream_.next_out = reinterpret_cast<Bytef*>(part_.data());
    stream_.avail_out = unpacked_part_size;
    while (stream_.avail_out == unpacked_part_size) {
      if (unread_.empty() && !is_flushing_) unread_ = packed_.next();
      if (!is_in_member_ && unread_.empty()) break;
      if (!is_in_member_) {
        // Tape tools pad a file with zeros.
        unread_.remove_prefix(std::min(unread_.find_first_not_of('\0'), unread_.size()));
        if (unread_.empty()) continue;
        reset_(&stream_);
      }
      if (unread_.empty() && !is_flushing_) throw DamagedFile{"its gzip data is cut short"};
      inflate_some();
    }
    return {part_.data(), unpacked_part_size - stream_.avail_out};
  }

 private:
  void inflate_some() {
    const std::size_t given = std::min<std::size_t>(unread_.size(), limits::gib);
    stream_.next_in = reinterpret_cast<const Bytef*>(unread_.data());
    stream_.avail_in = static_cast<uInt>(given);
    const int status = inflate_(&stream_, Z_NO_FLUSH);
    unread_.remove_prefix(given - stream_.avail_in);
    is_in_member_ = status != Z_STREAM_END;
    is_flushing_ = is_in_member_ && stream_.avail_out == 0;
    if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR) return;
    throw DamagedFile{std::string{"its gzip data is damaged: "} +
                      (stream_.msg != nullptr ? stream_.msg : "zlib cannot read it")};
  }

  decltype(&::inflate) inflate_ = SAKIA_LOADED(inflate);
  decltype(&::inflateReset) reset_ = SAKIA_LOADED(inflateReset);
  decltype(&::inflateEnd) end_ = SAKIA_LOADED(inflateEnd);
  ByteStream packed_;
  std::string_view unread_;
  z_stream stream_{};
  std::string part_ = std::string(unpacked_part_size, '\0');
  bool is_in_member_ = false;  ///< A file may have several, one after another.
  bool is_flushing_ = false;   ///< zlib may have more to give with no more input.
};

/// libarchive gives names in the thread's character set, and none if that cannot spell them.
class Utf8Names {
 public:
  Utf8Names() {
    static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = ::uselocale(utf8);
  }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { ::uselocale(before_); }

 private:
  locale_t before_ = nullptr;
};

class ArchiveReader {
 public:
  ArchiveReader(const Packing& packing, ByteStream packed)
      : packing_{packing}, packed_{std::move(packed)} {
    check(library_call<int(archive*)>(packing.enable)(archive_.get()));
    if (packing.kind == Packing::Kind::compressed) {
      check(SAKIA_LOADED(archive_read_support_format_raw)(archive_.get()));
      check(SAKIA_LOADED(archive_read_support_format_empty)(archive_.get()));
    }
    if (packing.kind == Packing::Kind::tar) {  // `cat a.tar b.tar` has the files of both.
      check(SAKIA_LOADED(archive_read_set_options)(archive_.get(), "read_concatenated_archives"));
    }
    if (packing.kind == Packing::Kind::indexed_archive) {
      const std::string_view all = gather();
      check(SAKIA_LOADED(archive_read_open_memory)(archive_.get(), all.data(), all.size()));
    } else {
      check(SAKIA_LOADED(archive_read_open)(archive_.get(), this, nullptr, supply, nullptr));
    }
  }

  void take_compressed(const TakeFile& take) {
    // If no filter knows the bytes, they would pass as they are.
    if (SAKIA_LOADED(archive_filter_count)(archive_.get()) < 2) refuse("its header is wrong");
    const bool has_bytes = next_entry() != nullptr;
    take("", [&] { return has_bytes ? next() : std::string_view{}; });
    if (SAKIA_LOADED(archive_filter_bytes)(archive_.get(), -1) < supplied_ ||
        !packed_.next().empty()) {
      refuse("other bytes follow its end");
    }
  }

  void take_members(const TakeFile& take) {
    while (archive_entry* entry = next_entry()) {
      // Its bytes stand only under the file's first name, which has passed.
      if (SAKIA_LOADED(archive_entry_hardlink)(entry) != nullptr) {
        throw DamagedFile{
            quote(path_of(entry)) +
            " in it is a hard link; unpack it, or pack it with tar --hard-dereference"};
      }
      if (SAKIA_LOADED(archive_entry_filetype)(entry) == AE_IFREG) {
        take(path_of(entry), [&] { return next(); });
      }
    }
  }

 private:
  static la_ssize_t supply(archive* /*reader*/, void* user, const void** bytes) noexcept {
    auto& self = *static_cast<ArchiveReader*>(user);
    try {
      const std::string_view part = self.packed_.next();
      *bytes = part.data();
      self.supplied_ += static_cast<la_int64_t>(part.size());
      return static_cast<la_ssize_t>(part.size());
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  std::string_view gather() {
    if (!packed_.rest) return packed_.head;
    for (auto part = packed_.next(); !part.empty(); part = packed_.next()) {
      if (gathered_.append(part).size() <= largest_gathered_archive) continue;
      throw DamagedFile{std::string{"a "} + packing_.name + " file in a pipe or an archive may " +
                        "have " + format_size(largest_gathered_archive) + "; unpack it first"};
    }
    return gathered_;
  }

  archive_entry* next_entry() {
    const Utf8Names names;
    archive_entry* entry = nullptr;
    const int status = SAKIA_LOADED(archive_read_next_header)(archive_.get(), &entry);
    if (status != ARCHIVE_WARN) check(status);  // A warning is about a name or an owner.
    return status == ARCHIVE_EOF ? nullptr : entry;
  }

  static std::string path_of(archive_entry* entry) {
    const Utf8Names names;
    const char* path = SAKIA_LOADED(archive_entry_pathname)(entry);
    if (path == nullptr || *path == '\0') return "unnamed";
    return std::string_view{path}.starts_with("./") ? path + 2 : path;
  }

  std::string_view next() {
    const la_ssize_t size = read_(archive_.get(), part_.data(), part_.size());
    check(size);
    return {part_.data(), static_cast<std::size_t>(size)};
  }

  void check(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= 0) return;
    const char* cause = SAKIA_LOADED(archive_error_string)(archive_.get());
    refuse(cause == nullptr ? "libarchive gives no cause" : one_line(cause));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw DamagedFile{std::string{"its "} + packing_.name +
                      " data is damaged, cut short or encrypted: " + cause};
  }

  const Packing& packing_;
  ByteStream packed_;
  std::string gathered_;
  la_int64_t supplied_ = 0;
  std::exception_ptr failure_;  ///< Of `packed_`, which must not pass through libarchive.
  std::string part_ = std::string(unpacked_part_size, '\0');
  decltype(&::archive_read_data) read_ = SAKIA_LOADED(archive_read_data);
  std::unique_ptr<archive, int (*)(archive*)> archive_{SAKIA_LOADED(archive_read_new)(),
                                                       SAKIA_LOADED(archive_read_free)};
};

#undef SAKIA_LOADED

}  // namespace

std::string_view ByteStream::next() {
  if (!head.empty()) return std::exchange(head, {});
  const std::string_view part = rest ? rest() : std::string_view{};
  if (part.empty()) rest = nullptr;  // A terminal would wait for a second end.
  return part;
}

const Packing* packing_of(std::string_view head) {
  using enum Packing::Kind;
  static constexpr Packing gz{"gzip", gzip, nullptr};
  static constexpr Packing bzip2{"bzip2", compressed, "archive_read_support_filter_bzip2"};
  static constexpr Packing xz{"xz", compressed, "archive_read_support_filter_xz"};
  static constexpr Packing lzma{"lzma", compressed, "archive_read_support_filter_lzma"};
  static constexpr Packing lzip{"lzip", compressed, "archive_read_support_filter_lzip"};
  static constexpr Packing zstd{"zstd", compressed, "archive_read_support_filter_zstd"};
  static constexpr Packing lz4{"lz4", compressed, "archive_read_support_filter_lz4"};
  static constexpr Packing lzw{"compress", compressed, "archive_read_support_filter_compress"};
  static constexpr Packing zip{"zip", indexed_archive, "archive_read_support_format_zip_seekable"};
  static constexpr Packing seven{"7z", indexed_archive, "archive_read_support_format_7zip"};
  static constexpr Packing ustar{"tar", tar, "archive_read_support_format_tar"};
  struct Signature {
    std::size_t offset;
    std::string_view bytes;
    const Packing* packing;
  };
  static constexpr Signature signatures[] = {{0, "\x1f\x8b", &gz},
                                             {0, "\xfd\x37zXZ", &xz},
                                             {0, "\x5d\0\0\x80\0"sv, &lzma},
                                             {0, "LZIP\1", &lzip},
                                             {0, "\x28\xb5\x2f\xfd", &zstd},
                                             {0, "\x50\x2a\x4d\x18", &zstd},
                                             {0, "\x04\x22\x4d\x18", &lz4},
                                             {0, "\x02\x21\x4c\x18", &lz4},
                                             {0, "\x1f\x9d\x90", &lzw},
                                             {0, "PK\3\4", &zip},
                                             {0, "PK\5\6", &zip},
                                             {0, "7z\xbc\xaf\x27\x1c", &seven},
                                             {257, "ustar\0"sv, &ustar},
                                             {257, "ustar  \0"sv, &ustar}};
  for (const auto& [offset, bytes, packing] : signatures) {
    if (head.size() > offset && head.substr(offset).starts_with(bytes)) return packing;
  }
  // "BZh" and a digit could start a word, so the mark of the first block or of the end counts too.
  const std::string_view mark = head.starts_with("BZh") && head.size() > 4 ? head.substr(4) : "";
  return mark.starts_with("1AY&SY") || mark.starts_with("\x17rE8P\x90") ? &bzip2 : nullptr;
}

void unpack(const Packing& packing, ByteStream packed, const TakeFile& take) {
  if (packing.kind == Packing::Kind::gzip) {
    GzipReader reader{std::move(packed)};
    return take("", [&] { return reader.next(); });
  }
  ArchiveReader reader{packing, std::move(packed)};
  if (packing.kind == Packing::Kind::compressed) return reader.take_compressed(take);
  reader.take_members(take);
}

}  // namespace sakia::impl
