#include "net/http/response_parser.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/http_message.hpp"

// See request_parser.cpp.
#define BOOST_DISABLE_ASSERTS
#define BOOST_BEAST_USE_STD_STRING_VIEW
#include <boost/beast/http/basic_parser.hpp>

#include <limits>
#include <utility>

namespace sakia::impl {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;

/// Also of a chunk's extensions, and of trailers.
constexpr std::size_t largest_response_head = 64 * limits::kib;

class Response final : public http::basic_parser<false> {
 public:
  explicit Response(bool has_no_body) {
    header_limit(std::numeric_limits<std::uint32_t>::max());
    body_limit(std::numeric_limits<std::uint64_t>::max());
    skip(has_no_body);
  }

  /// False if it needs more input.
  bool take(std::string_view& input) {
    error_code error;
    input.remove_prefix(put(boost::asio::const_buffer{input.data(), input.size()}, error));
    if (!error) return true;
    if (error == http::error::need_more) return false;
    throw Error{"the response is not valid HTTP/1.1: " + error.message()};
  }

  ResponseHead head;
  std::string_view piece;

 private:
  using Text = std::string_view;

  void on_response_impl(int status, Text, int, error_code&) override { head.status = status; }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    if (!is_header_done()) head.fields.push_back({std::string{name}, std::string{value}});
  }
  std::size_t on_body_impl(Text body, error_code&) override { return (piece = body).size(); }
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, error_code& error) override {
    return on_body_impl(body, error);
  }

  void on_request_impl(http::verb, Text, Text, int, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}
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
  std::optional<Response> response;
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
  Response& response = impl_->response.emplace(answers_head);
  if (!response.take(text) || !text.empty()) throw Error{"the response's head is malformed"};
  if (const auto size = response.content_length()) response.head.body_size = *size;
  check_response_head(response.head);
  return &response.head;
}

std::string_view ResponseParser::read_body(std::string_view& input) {
  Response& response = *impl_->response;
  while (!input.empty() && !response.is_done()) {
    if (!response.take(input)) {
      check_response_head_size(input.size());
      break;
    }
    if (!response.piece.empty()) return std::exchange(response.piece, {});
  }
  return {};
}

bool ResponseParser::is_done() const { return impl_->response->is_done(); }

bool ResponseParser::needs_end() const { return impl_->response->need_eof(); }

bool ResponseParser::keeps_alive() const { return impl_->response->keep_alive(); }

}  // namespace sakia::impl
