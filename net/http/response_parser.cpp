#include "net/http/response_parser.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/beast_parser.hpp"
#include "net/http/http_message.hpp"

#include <limits>

namespace sakia::impl {
namespace {

/// Also of a chunk's extensions, and of trailers.
constexpr std::size_t largest_response_head = 64 * limits::kib;

class ResponseMessage final : public BeastParser<false> {
 public:
  explicit ResponseMessage(bool has_no_body)
      : BeastParser{std::numeric_limits<std::uint64_t>::max()} {
    skip(has_no_body);
  }

  /// False if it needs more input.
  bool take(std::string_view& input) {
    const ErrorCode error = parse(input);
    if (!error) return true;
    if (error == boost::beast::http::error::need_more) return false;
    throw Error{"the response is not valid HTTP/1.1: " + error.message()};
  }

  ResponseHead head;

 private:
  void on_response_impl(int status, Text, int, ErrorCode&) override { head.status = status; }
  void on_head_field(std::string_view name, std::string_view value, ErrorCode&) override {
    head.fields.push_back({std::string{name}, std::string{value}});
  }
};

void check_response_head_size(std::size_t size) {
  if (size <= largest_response_head) return;
  throw Error{"the response's headers pass the limit of " + format_size(largest_response_head)};
}

/// What Beast leaves to its user.
void check_response_head(const ResponseHead& head) {
  if (head.status < 100 || head.status > 599 || head.status == 101) {
    throw Error{"the response has the status " + std::to_string(head.status)};
  }
  for (const auto& [name, value] : head.fields) {
    if (equal_ignoring_case(name, "Transfer-Encoding") && !equal_ignoring_case(value, "chunked")) {
      throw Error{"the response has the Transfer-Encoding " + quote(value)};
    }
  }
}

}  // namespace

class ResponseParser::Impl {
 public:
  std::optional<ResponseMessage> response;
  std::size_t scanned = 0;  ///< No head ends before this.
};

ResponseParser::ResponseParser() : impl_{std::make_unique<Impl>()} {}

ResponseParser::~ResponseParser() = default;

const ResponseHead* ResponseParser::read_head(std::string_view& input, bool answers_head) {
  constexpr std::string_view blank_line = "\r\n\r\n";
  const std::size_t end = input.find(blank_line, impl_->scanned);
  check_response_head_size(std::min(end, input.size()));
  if (end == std::string_view::npos) {
    impl_->scanned = input.size() - std::min(input.size(), blank_line.size());
    return nullptr;
  }
  impl_->scanned = 0;
  std::string_view text = input.substr(0, end + blank_line.size());
  input.remove_prefix(text.size());
  ResponseMessage& response = impl_->response.emplace(answers_head);
  if (!response.take(text) || !text.empty()) throw Error{"the response's headers are malformed"};
  if (const auto size = response.content_length()) response.head.body_size = *size;
  check_response_head(response.head);
  return &response.head;
}

std::string_view ResponseParser::read_body(std::string_view& input) {
  ResponseMessage& response = *impl_->response;
  while (!input.empty() && !response.is_done()) {
    if (!response.take(input)) {
      check_response_head_size(input.size());
      break;
    }
    if (const std::string_view piece = response.take_piece(); !piece.empty()) return piece;
  }
  return {};
}

bool ResponseParser::is_done() const { return impl_->response->is_done(); }

bool ResponseParser::needs_end() const { return impl_->response->need_eof(); }

bool ResponseParser::keeps_alive() const { return impl_->response->keep_alive(); }

}  // namespace sakia::impl
