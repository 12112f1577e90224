#include "executor/text_calls.hpp"

#include <sakia/object.hpp>
#include "core/text.hpp"
#include "core/text_decoder.hpp"
#include "executor/attempt.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

/// A buffer that the executor itself fills, through a mapping or else through the store's file.
struct FilledBuffer {
  FilledBuffer() = default;
  /// It starts with `bytes`.
  FilledBuffer(Attempt& attempt, std::string_view bytes, std::size_t size) {
    std::tie(object, writable) = attempt.create_unguarded(size);
    if (writable == nullptr) place = attempt.open_file(object.bytes.data);
    write(0, bytes);
  }

  void write(std::size_t at, std::string_view bytes) const {
    if (!place) return void(std::ranges::copy(bytes, writable + at));
    while (!bytes.empty()) {
      const ssize_t size = ::pwrite(place->file.get(), bytes.data(), bytes.size(),
                                    static_cast<off_t>(place->offset + at));
      if (size < 0 && errno == EINTR) continue;
      if (size < 0) throw_errno("cannot write decoded text to the store");
      at += size;
      bytes.remove_prefix(size);
    }
  }

  sakia_object object{};
  char* writable = nullptr;
  std::optional<SegmentCache::Place> place;
};

/// Lets other threads' attempts make their calls for as long as it lives.
class Unlocked {
 public:
  Unlocked(Attempt& attempt, std::mutex& mutex) : attempt_{attempt}, mutex_{mutex} {
    mutex_.unlock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    mutex_.lock();
    attempt_.select();
  }

  /// An empty buffer.
  FilledBuffer create(std::size_t size) {
    const std::lock_guard lock{mutex_};
    attempt_.select();
    return {attempt_, {}, size};
  }

  void discard(const FilledBuffer& buffer) {
    const std::lock_guard lock{mutex_};
    attempt_.select();
    attempt_.discard(buffer.object.handle);
  }

 private:
  Attempt& attempt_;
  std::mutex& mutex_;
};

/// Gathers texts in buffers that are never sent. So they spill to disk if they are large, and go
/// back when the attempt ends.
class GatheredTexts final : public TextSink {
 public:
  GatheredTexts(Unlocked& attempt, const sakia_object& file) : attempt_{attempt}, file_{file} {}

  void begin(const std::string& path) override {
    sakia_object& text = texts.emplace_back(file_);
    text.bytes.size = 0;
    text.handle = 0;
    buffer_ = {};
    if (path.empty()) return;
    const std::string_view archive = detail::from_abi(file_.key);
    const std::string key = archive.empty() ? path : std::string{archive} + "/" + path;
    const FilledBuffer copy = attempt_.create(key.size());
    copy.write(0, key);
    text.key = copy.object.bytes;
  }

  void add(std::string_view part) override {
    sakia_bytes& text = texts.back().bytes;
    if (const std::size_t size = text.size + part.size(); size > buffer_.object.bytes.size) {
      FilledBuffer larger = attempt_.create(std::max(size, text.size + text.size / 2));
      larger.write(0, detail::from_abi(text));
      attempt_.discard(std::exchange(buffer_, std::move(larger)));
      text.data = buffer_.object.bytes.data;
    }
    buffer_.write(text.size, part);
    text.size += part.size();
  }

  std::vector<sakia_object> texts;

 private:
  Unlocked& attempt_;
  const sakia_object& file_;
  FilledBuffer buffer_;  ///< Of the last text.
};

std::vector<sakia_object> texts_in(Attempt& attempt, std::mutex& mutex, const sakia_object& file,
                                   bool passes_binary) {
  const std::string_view bytes = detail::from_abi(file.bytes);
  if (passes_binary && !needs_decoding(bytes)) return {file};
  if (const auto plain = plain_text_of(bytes)) {
    sakia_object text = file;
    text.bytes = detail::to_abi(*plain);
    return {text};
  }
  Unlocked unlocked{attempt, mutex};
  GatheredTexts gathered{unlocked, file};
  try {
    decode_text({bytes}, file.key.size == 0 ? "an input" : quote(detail::from_abi(file.key)),
                gathered);
  } catch (const NotText&) {
    if (passes_binary) return {file};
    throw;
  }
  return std::move(gathered.texts);
}

}  // namespace

sakia_object read_text(Attempt& attempt, std::mutex& mutex, const sakia_object& file,
                       bool passes_binary) {
  const std::vector<sakia_object> texts = texts_in(attempt, mutex, file, passes_binary);
  const std::size_t size = texts.size() * sizeof(sakia_object);
  return FilledBuffer{attempt, {reinterpret_cast<const char*>(texts.data()), size}, size}.object;
}

}  // namespace sakia::impl
