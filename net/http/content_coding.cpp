#include "net/http/content_coding.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/http_message.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

namespace sakia::impl {
namespace {

constexpr std::size_t most_codings = 4;
constexpr std::string_view gzip_magic = "\x1f\x8b";

/// Takes bytes from `input`, fills the front of `room`, and leaves the rest of each.
class ContentDecoder {
 public:
  enum class Step { goes_on, ended, damaged };

  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder&) = delete;
  virtual ~ContentDecoder() = default;
  virtual Step step(std::string_view& input, std::span<char>& room) = 0;
};

class ZlibDecoder final : public ContentDecoder {
 public:
  explicit ZlibDecoder(int window_bits) {
    if (::inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc{};
  }
  ~ZlibDecoder() override { ::inflateEnd(&stream_); }

  Step step(std::string_view& input, std::span<char>& room) override {
    const std::size_t offered = std::min<std::size_t>(input.size(), limits::gib);
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(offered);
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = static_cast<uInt>(room.size());
    const int result = ::inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(offered - stream_.avail_in);
    room = room.last(stream_.avail_out);
    if (result == Z_OK || result == Z_BUF_ERROR) return Step::goes_on;
    if (result != Z_STREAM_END) return Step::damaged;
    if (!input.starts_with(gzip_magic)) return Step::ended;
    ::inflateReset(&stream_);  // Another member follows.
    return Step::goes_on;
  }

 private:
  z_stream stream_{};
};

class BrotliDecoder final : public ContentDecoder {
 public:
  BrotliDecoder() {
    if (state_ == nullptr) throw std::bad_alloc{};
  }
  ~BrotliDecoder() override { ::BrotliDecoderDestroyInstance(state_); }

  Step step(std::string_view& input, std::span<char>& room) override {
    std::size_t input_left = input.size();
    std::size_t room_left = room.size();
    const auto* from = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* to = reinterpret_cast<std::uint8_t*>(room.data());
    const auto result =
        ::BrotliDecoderDecompressStream(state_, &input_left, &from, &room_left, &to, nullptr);
    input.remove_prefix(input.size() - input_left);
    room = room.last(room_left);
    if (result == BROTLI_DECODER_RESULT_ERROR) return Step::damaged;
    return result == BROTLI_DECODER_RESULT_SUCCESS ? Step::ended : Step::goes_on;
  }

 private:
  BrotliDecoderState* state_ = ::BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

class ZstdDecoder final : public ContentDecoder {
 public:
  ZstdDecoder() {
    if (stream_ == nullptr) throw std::bad_alloc{};
  }
  ~ZstdDecoder() override { ::ZSTD_freeDStream(stream_); }

  Step step(std::string_view& input, std::span<char>& room) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t result = ::ZSTD_decompressStream(stream_, &to, &from);
    input.remove_prefix(from.pos);
    room = room.subspan(to.pos);
    if (::ZSTD_isError(result) != 0) return Step::damaged;
    return result == 0 && input.empty() ? Step::ended : Step::goes_on;  // Frames may follow.
  }

 private:
  ZSTD_DStream* stream_ = ::ZSTD_createDStream();
};

bool has_zlib_header(std::string_view bytes) {
  if (bytes.size() < 2) return false;
  const auto first = static_cast<unsigned char>(bytes[0]);
  return first % 16 == Z_DEFLATED && (first * 256 + static_cast<unsigned char>(bytes[1])) % 31 == 0;
}

/// Null if the coding is unknown.
std::unique_ptr<ContentDecoder> decoder_for(std::string_view coding, std::string_view body) {
  const auto is = [&](std::string_view name) { return equal_ignoring_case(coding, name); };
  if (is("gzip") || is("x-gzip")) return std::make_unique<ZlibDecoder>(MAX_WBITS + 16);
  // Some servers leave the header out, and browsers accept that.
  if (is("deflate")) {
    return std::make_unique<ZlibDecoder>(has_zlib_header(body) ? MAX_WBITS : -MAX_WBITS);
  }
  if (is("br")) return std::make_unique<BrotliDecoder>();
  return is("zstd") ? std::make_unique<ZstdDecoder>() : nullptr;
}

enum class Decoded { whole, cut_short, damaged, too_large };

Decoded run_decoder(ContentDecoder& decoder, std::string_view input, std::uint64_t most,
                    std::string& output) {
  std::array<char, 16 * limits::kib> buffer;
  for (;;) {
    std::span<char> room{buffer};
    const std::size_t before = input.size();
    const ContentDecoder::Step step = decoder.step(input, room);
    const std::size_t made = buffer.size() - room.size();
    if (step == ContentDecoder::Step::damaged) return Decoded::damaged;
    if (output.size() + made > most) return Decoded::too_large;
    output.append(buffer.data(), made);
    if (step == ContentDecoder::Step::ended) {
      return input.empty() ? Decoded::whole : Decoded::damaged;
    }
    if (made == 0 && input.size() == before) return Decoded::cut_short;
  }
}

}  // namespace

std::vector<std::string_view> content_codings(std::string_view field) {
  std::vector<std::string_view> codings;
  while (!field.empty()) {
    const std::string_view coding = trimmed(take_until(field, ','));
    if (!coding.empty() && !equal_ignoring_case(coding, "identity")) codings.push_back(coding);
  }
  return codings;
}

std::string decode_content(std::string body, std::string_view field, std::uint64_t most) {
  std::vector<std::string_view> codings = content_codings(field);
  if (codings.size() > most_codings) {
    throw Error{"the body has more than the limit of " + counted(most_codings, "encoding")};
  }
  for (; !codings.empty() && !body.empty(); codings.pop_back()) {
    const auto decoder = decoder_for(codings.back(), body);
    if (!decoder) throw Error{"the body has the unknown Content-Encoding " + quote(codings.back())};
    std::string decoded;
    const Decoded result = run_decoder(*decoder, body, most, decoded);
    if (result == Decoded::too_large) {
      throw Error{"the decoded body is larger than the limit of " + format_size(most)};
    }
    if (result != Decoded::whole) {
      throw Error{"the body is not valid in its Content-Encoding " + quote(codings.back())};
    }
    body = std::move(decoded);
  }
  return body;
}

bool may_be_encoded(std::string_view sample, std::string_view field) {
  const std::vector<std::string_view> codings = content_codings(field);
  if (codings.empty() || sample.empty()) return true;
  if (equal_ignoring_case(codings.back(), "gzip")) return sample.starts_with(gzip_magic);
  const auto decoder = decoder_for(codings.back(), sample);
  if (!decoder) return true;
  std::string output;
  const Decoded result = run_decoder(*decoder, sample, 16 * coding_sample_size, output);
  if (result == Decoded::whole || result == Decoded::damaged) return result == Decoded::whole;
  if (result == Decoded::cut_short && sample.size() < coding_sample_size) return false;
  // br and bare deflate have no signature, so text can pass for their beginning.
  return std::ranges::any_of(sample, [](unsigned char byte) { return byte < '\t'; });
}

}  // namespace sakia::impl
