#include "core/text_decoder.hpp"

#include "core/byte_order_mark.hpp"
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t text_part_size = 64 * limits::kib;
constexpr int most_packing_layers = 8;

/// The name that iconv has for the encoding of the byte-order mark, or null.
const char* wide_encoding_of(std::string_view head) {
  if (head.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (head.starts_with("\xff\xfe")) return "UTF-16LE";
  return head.starts_with("\xfe\xff") ? "UTF-16BE" : nullptr;
}

/// A tenth of random bytes are control characters, and half of UTF-16. A log may have a stray NUL.
bool looks_binary(std::string_view head) {
  head = head.substr(0, text_part_size);
  if (head.starts_with("%PDF-")) return true;
  if (head.find('\0') == std::string_view::npos) return false;
  const auto is_control = [](unsigned char c) { return c < '\b' || (c > '\r' && c < ' '); };
  const auto controls = static_cast<std::size_t>(std::ranges::count_if(head, is_control));
  return controls > 1 + head.size() / 32;
}

/// Makes `file.head` long enough to tell its format, but waits for no more than a line.
void gather_head(ByteStream& file, std::string& room) {
  constexpr std::size_t enough = 512;
  const auto tells = [](std::string_view head) {
    return head.size() >= enough || head.find_first_of("\r\n") != std::string_view::npos;
  };
  if (file.head.empty()) file.head = file.next();
  if (!file.rest || tells(file.head)) return;
  while (!tells(room)) {
    const std::string_view part = file.next();
    if (part.empty()) break;
    room += part;
  }
  file.head = room;
}

/// Gives a stream in another encoding as UTF-8.
class Transcoder {
 public:
  Transcoder(const char* encoding, ByteStream file) : encoding_{encoding}, file_{std::move(file)} {
    iconv_t opened = ::iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(opened) == -1) throw_errno("cannot convert " + encoding_);
    converter_.reset(opened);
  }

  /// Gives none at the end, or at a fault.
  std::string_view next() {
    char* out = part_.data();
    while (out == part_.data() && fault_.empty()) {
      if (unread_.empty()) unread_ = file_.next();
      if (unread_.empty()) {
        if (!waiting_.empty()) fault_ = "its " + encoding_ + " ends within a character";
        break;
      }
      waiting_ += unread_.substr(0, text_part_size);
      unread_.remove_prefix(std::min(text_part_size, unread_.size()));
      char* in = waiting_.data();
      std::size_t left = waiting_.size();
      std::size_t room = part_.size();
      const bool is_wrong =
          ::iconv(converter_.get(), &in, &left, &out, &room) == SIZE_MAX && errno == EILSEQ;
      done_ += waiting_.size() - left;
      waiting_.erase(0, waiting_.size() - left);
      if (is_wrong) fault_ = "it is not valid " + encoding_ + " at byte " + std::to_string(done_);
    }
    return {part_.data(), out};
  }

  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  std::string encoding_;
  ByteStream file_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, ::iconv_close};
  std::string_view unread_;
  std::string waiting_;  ///< Between calls, the start of a character.
  std::string part_ = std::string(2 * text_part_size, '\0');
  std::uint64_t done_ = 0;
  std::string fault_;
};

class TextDecoder {
 public:
  TextDecoder(const std::string& name, TextSink& sink) : name_{name}, sink_{sink} {}

  void decode(ByteStream file, const std::string& path, int layers) {
    std::string room;
    gather_head(file, room);
    if (const Packing* packing = packing_of(file.head)) {
      if (layers == most_packing_layers) {
        throw UsageError{refusal(path, "it is packed more than 8 times over; unpack it first")};
      }
      try {
        unpack(*packing, std::move(file), [&](const std::string& member, ByteSource bytes) {
          if (!is_wanted(path, member)) return;
          const char* joint = path.empty() || member.empty() ? "" : "/";
          decode({{}, std::move(bytes)}, path + joint + member, layers + 1);
        });
      } catch (const DamagedFile& error) {
        throw UsageError{refusal(path, error.what())};
      }
    } else if (const char* encoding = wide_encoding_of(file.head)) {
      Transcoder converted{encoding, std::move(file)};
      pass_on({converted.next(), [&] { return converted.next(); }}, path);
      if (!converted.fault().empty()) throw NotText{refusal(path, converted.fault())};
    } else {
      pass_on(std::move(file), path);
    }
  }

 private:
  [[nodiscard]] bool is_wanted(const std::string& archive, const std::string& member) const {
    if (member == "[Content_Types].xml" || member == "META-INF/manifest.xml") {
      throw NotText{refusal(archive, "it is an office document; save it as plain text or CSV")};
    }
    const std::string name = member.substr(member.rfind('/') + 1);
    return name != ".DS_Store" && !name.starts_with("._");  // What macOS adds.
  }

  void pass_on(ByteStream text, const std::string& path) {
    if (looks_binary(text.head)) {
      throw NotText{refusal(path,
                            "it is binary data, or UTF-16 with no byte-order mark; "
                            "give text in UTF-8")};
    }
    text.head = without_byte_order_mark(text.head);
    sink_.begin(path);
    for (auto part = text.next(); !part.empty(); part = text.next()) sink_.add(part);
  }

  [[nodiscard]] std::string refusal(const std::string& path, const std::string& cause) const {
    return "cannot read " + (path.empty() ? "" : quote(path) + " in ") + name_ +
           " as text: " + cause;
  }

  const std::string& name_;
  TextSink& sink_;
};

}  // namespace

bool needs_decoding(std::string_view head) {
  return packing_of(head) != nullptr || wide_encoding_of(head) != nullptr;
}

std::optional<std::string_view> plain_text_of(std::string_view file) {
  if (needs_decoding(file) || looks_binary(file)) return std::nullopt;
  return without_byte_order_mark(file);
}

void decode_text(ByteStream file, const std::string& name, TextSink& sink) {
  TextDecoder{name, sink}.decode(std::move(file), "", 0);
}

void decode_text(int fd, const std::string& name, TextSink& sink) {
  std::string part(text_part_size, '\0');
  const auto read = [&] { return std::string_view{part.data(), read_some(fd, part, name)}; };
  decode_text({{}, read}, name, sink);
}

}  // namespace sakia::impl
