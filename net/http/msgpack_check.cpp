#include "net/http/syntax_check.hpp"

#include <sakia/error.hpp>

#include <algorithm>
#include <cstdint>
#include <string>

namespace sakia::impl {
namespace {

class MsgpackCheck final : public SyntaxCheck {
 public:
  void feed(std::string_view bytes) override {
    while (!bytes.empty()) {
      std::uint64_t used = 1;
      const auto byte = static_cast<unsigned char>(bytes.front());
      if (length_bytes_ > 0) {
        length_ = length_ << 8 | byte;
        if (--length_bytes_ == 0) apply_length();
      } else if (skip_ > 0) {
        used = std::min<std::uint64_t>(skip_, bytes.size());
        skip_ -= used;
      } else {
        begin_value(byte);
      }
      bytes.remove_prefix(used);
      position_ += used;
    }
  }

  void finish() override {
    if (values_ > 0 || skip_ > 0 || length_bytes_ > 0) refuse("it is cut short");
  }

 private:
  [[noreturn]] void refuse(const char* fault) const {
    throw UsageError{"the body is not valid msgpack at byte " + std::to_string(position_) + ": " +
                     fault};
  }

  void begin_value(unsigned tag) {
    if (values_ == 0) refuse("more follows the value");
    --values_;
    if (tag == 0xc1) refuse("no value starts with 0xc1");
    const auto within = [tag](unsigned first, unsigned last) {
      return tag >= first && tag <= last;
    };
    if (within(0x80, 0x9f)) values_ += (tag & 0x0f) * (tag < 0x90 ? 2 : 1);      // fixmap, fixarray
    if (within(0xa0, 0xbf)) skip_ = tag & 0x1f;                                  // fixstr
    if (within(0xc4, 0xc6)) expect_length(1U << (tag - 0xc4), 0);                // bin
    if (within(0xc7, 0xc9)) expect_length(1U << (tag - 0xc7), 0);                // ext
    if (within(0xc7, 0xc9)) skip_ = 1;                                           // its type
    if (within(0xca, 0xd3)) skip_ = 1U << (tag & 3);                             // numbers
    if (within(0xd4, 0xd8)) skip_ = 1 + (1U << (tag - 0xd4));                    // fixext
    if (within(0xd9, 0xdb)) expect_length(1U << (tag - 0xd9), 0);                // str
    if (within(0xdc, 0xdf)) expect_length(2U << (tag & 1), tag < 0xde ? 1 : 2);  // array, map
  }

  void expect_length(unsigned bytes, unsigned values_each) {
    length_ = 0;
    length_bytes_ = bytes;
    values_each_ = values_each;
  }

  void apply_length() {
    constexpr std::uint64_t more_than_any_body = std::uint64_t{1} << 62;
    if (values_each_ == 0) skip_ += length_;
    values_ = std::min(values_ + length_ * values_each_, more_than_any_body);
  }

  std::uint64_t position_ = 0;
  std::uint64_t values_ = 1;  ///< Still to come, at any depth.
  std::uint64_t skip_ = 0;
  std::uint64_t length_ = 0;
  unsigned length_bytes_ = 0;  ///< Still to come.
  unsigned values_each_ = 0;   ///< 0 if the length counts bytes.
};

}  // namespace

std::unique_ptr<SyntaxCheck> make_msgpack_check() { return std::make_unique<MsgpackCheck>(); }

}  // namespace sakia::impl
