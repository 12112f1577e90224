#include "net/http/content_coding.hpp"

#include <sakia/error.hpp>

#include <brotli/encode.h>
#include <gmock/gmock.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <random>

namespace sakia::impl {
namespace {

constexpr std::array all_codings{"gzip", "deflate", "br", "zstd"};

std::string deflated(std::string text, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(text.size() * 2 + 100, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string encoded(const std::string& text, std::string_view coding) {
  if (coding == "gzip" || coding == "deflate") return deflated(text, coding == "gzip" ? 31 : 15);
  std::string packed(text.size() * 2 + 100, '\0');
  std::size_t size = packed.size();
  if (coding == "zstd") {
    size = ZSTD_compress(packed.data(), size, text.data(), text.size(), 1);
  } else {
    BrotliEncoderCompress(2, 22, BROTLI_MODE_GENERIC, text.size(),
                          reinterpret_cast<const std::uint8_t*>(text.data()), &size,
                          reinterpret_cast<std::uint8_t*>(packed.data()));
  }
  return packed.substr(0, size);
}

std::string random_text(std::mt19937& random) {
  std::string text(1 + random() % (1U << random() % 17), ' ');
  const unsigned letters = 1 + random() % 90;
  for (char& c : text) c = static_cast<char>(' ' + random() % letters);
  return text;
}

TEST(ContentCoding, AnyStackGivesTheTextBackAndNoPartOfOneDoes) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a fixed seed
  for (int round = 0; round < 200; ++round) {
    const std::string text = random_text(random);
    std::string body = text;
    std::string field = "identity";
    for (auto left = 1 + random() % 4; left > 0; --left) {
      const char* coding = all_codings[random() % all_codings.size()];
      body = encoded(body, coding);
      field.append(", ") += coding;
    }
    ASSERT_EQ(decode_content(body, field, 100'000), text) << field;
    EXPECT_TRUE(may_be_encoded(body.substr(0, coding_sample_size), field)) << field;
    EXPECT_THROW(decode_content(body + "secret", field, 100'000), Error) << field;
    body.resize(1 + random() % (body.size() - 1));
    EXPECT_THROW(decode_content(body, field, 100'000), Error) << field;
  }
}

TEST(ContentCoding, TextIsNotTakenForAnEncodedBody) {
  std::mt19937 random{2};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a fixed seed
  for (int round = 0; round < 300; ++round) {
    const std::string text = ("<p>" + random_text(random)).substr(round % 4, coding_sample_size);
    for (const char* coding : all_codings) {
      EXPECT_TRUE(text.size() < 4 || !may_be_encoded(text, coding)) << coding << " " << text;
    }
  }
  EXPECT_TRUE(may_be_encoded("anything", "aes128gcm"));
}

TEST(ContentCoding, TheDecodedSizeHasALimit) {
  const std::string text(100'000, 'x');
  for (const char* coding : all_codings) {
    EXPECT_EQ(decode_content(encoded(text, coding), coding, text.size()), text);
    EXPECT_THAT([&] { decode_content(encoded(text, coding), coding, text.size() - 1); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("larger than the limit")));
  }
}

TEST(ContentCoding, ItReadsWhatBrowsersDo) {
  EXPECT_EQ(decode_content(deflated("bare", -15), "Deflate", 100), "bare");
  EXPECT_EQ(decode_content(encoded("a", "gzip") + encoded("b", "gzip"), "X-GZIP", 100), "ab");
  EXPECT_EQ(decode_content(encoded("a", "zstd") + encoded("b", "zstd"), "zstd", 100), "ab");
  EXPECT_EQ(decode_content("", "gzip", 100), "");
  EXPECT_THROW(decode_content("text", "compress", 100), Error);
}

}  // namespace
}  // namespace sakia::impl
