#include "net/http/syntax_check.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <cctype>
#include <cstdint>
#include <string>

namespace sakia::impl {
namespace {

constexpr std::size_t most_depth = 10'000;

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

class JsonCheck final : public SyntaxCheck {
 public:
  void feed(std::string_view bytes) override {
    for (const char c : bytes) {
      if (!take(c)) refuse(fault_of(c));
      ++position_;
    }
  }

  void finish() override {
    if (!take(' ') || next_ != Next::after_value || !closers_.empty()) refuse("it is cut short");
  }

 private:
  /// What may come next. The order groups them for `take`.
  enum class Next {
    value,
    first_value,
    key,
    first_key,
    colon,
    after_value,

    text,
    escape,
    hex,
    continuation,
    word,

    first_digit,
    after_integer,
    integer,
    first_fraction,
    fraction,
    exponent_sign,
    first_exponent,
    exponent,
  };

  [[noreturn]] void refuse(const std::string& fault) const {
    throw UsageError{"the body is not valid JSON at byte " + std::to_string(position_) + ": " +
                     fault};
  }

  [[nodiscard]] std::string fault_of(char c) const {
    std::string fault = "unexpected " + quote({&c, 1});
    if (position_ == 0 && (c == '\xef' || c == '\xff' || c == '\xfe')) {
      return fault + "; send it as UTF-8 with no byte-order mark";
    }
    const bool is_second_value =
        next_ == Next::after_value && closers_.empty() && (c == '{' || c == '[');
    return is_second_value ? fault + "; for JSON Lines, send Content-Type: application/jsonl"
                           : fault;
  }

  bool go(Next next) {
    next_ = next;
    return true;
  }

  bool take(char c) {
    if (next_ >= Next::first_digit) return take_in_number(c);
    if (next_ >= Next::text) return take_in_text(c);
    return is_space(c) || take_token(c);
  }

  bool take_token(char c) {
    const bool may_close =
        next_ == Next::first_value || next_ == Next::first_key || next_ == Next::after_value;
    if (may_close && closers_.ends_with(c)) {
      closers_.pop_back();
      return go(Next::after_value);
    }
    switch (next_) {
      case Next::key:
      case Next::first_key:
        after_text_ = Next::colon;
        return c == '"' && go(Next::text);
      case Next::colon:
        return c == ':' && go(Next::value);
      case Next::after_value:
        return c == ',' && !closers_.empty() &&
               go(closers_.back() == '}' ? Next::key : Next::value);
      default:
        return begin_value(c);
    }
  }

  bool begin_value(char c) {
    after_text_ = Next::after_value;
    if (c == '"') return go(Next::text);
    if (c == '[' || c == '{') {
      if (closers_.size() == most_depth) refuse("it is nested more than 10,000 deep");
      closers_ += c == '[' ? ']' : '}';
      return go(c == '[' ? Next::first_value : Next::first_key);
    }
    for (const std::string_view word : {"true", "false", "null"}) {
      word_ = word.substr(1);
      if (c == word.front()) return go(Next::word);
    }
    next_ = Next::first_digit;
    return c == '-' || take_in_number(c);
  }

  bool take_in_text(char c) {
    const auto byte = static_cast<unsigned char>(c);
    switch (next_) {
      case Next::text:
        if (c == '"') return go(after_text_);
        if (c == '\\') return go(Next::escape);
        return byte < 0x80 ? byte >= ' ' : begin_character(byte);
      case Next::escape:
        left_ = 4;
        if (c == 'u') return go(Next::hex);
        return std::string_view{R"("\/bfnrt)"}.find(c) != std::string_view::npos && go(Next::text);
      case Next::hex:
        return std::isxdigit(byte) != 0 && (--left_ > 0 || go(Next::text));
      case Next::continuation:
        if (byte < lowest_ || byte > highest_) return false;
        lowest_ = 0x80;
        highest_ = 0xbf;
        return --left_ > 0 || go(Next::text);
      default:
        if (!word_.starts_with(c)) return false;
        word_.remove_prefix(1);
        return !word_.empty() || go(Next::after_value);
    }
  }

  /// By the table of RFC 3629, which leaves out long forms and surrogates.
  bool begin_character(unsigned byte) {
    left_ = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
    lowest_ = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    highest_ = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    return byte >= 0xc2 && byte <= 0xf4 && go(Next::continuation);
  }

  bool take_in_number(char c) {
    switch (next_) {
      case Next::first_digit:
        return is_digit(c) && go(c == '0' ? Next::after_integer : Next::integer);
      case Next::first_fraction:
        return is_digit(c) && go(Next::fraction);
      case Next::exponent_sign:
        if (c == '+' || c == '-') return go(Next::first_exponent);
        [[fallthrough]];
      case Next::first_exponent:
        return is_digit(c) && go(Next::exponent);
      default:
        if (is_digit(c)) return next_ != Next::after_integer;
        if (c == '.') return next_ <= Next::integer && go(Next::first_fraction);
        if (c == 'e' || c == 'E') return next_ <= Next::fraction && go(Next::exponent_sign);
        return go(Next::after_value) && take(c);
    }
  }

  std::uint64_t position_ = 0;
  Next next_ = Next::value;
  Next after_text_ = Next::after_value;
  std::string closers_;    ///< Of the open arrays and objects.
  std::string_view word_;  ///< The rest of `true`, `false` or `null`.
  int left_ = 0;           ///< Of an escape's digits, or a character's bytes.
  unsigned lowest_ = 0;    ///< These two bound the next of those bytes.
  unsigned highest_ = 0;
};

}  // namespace

std::unique_ptr<SyntaxCheck> make_json_check() { return std::make_unique<JsonCheck>(); }

}  // namespace sakia::impl
