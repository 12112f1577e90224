// Slow to compile, so only the two parsers' sources include it.
#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>

#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// Beast's parser for one message. It copies nothing, drops trailers, and leaves the limit on the
/// head's size to its user.
template <bool is_request>
class BeastParser : public boost::beast::http::basic_parser<is_request> {
 public:
  using ErrorCode = boost::beast::error_code;

  explicit BeastParser(std::uint64_t most_body) {
    this->header_limit(std::numeric_limits<std::uint32_t>::max());
    this->body_limit(most_body);
  }

  /// Removes from `input` what it has used: the head, or at most one piece of the body.
  ErrorCode parse(std::string_view& input) {
    // Older releases of Beast fail an assertion if an empty chunked body comes a byte at a time.
    constexpr std::string_view empty_body = "0\r\n\r\n";
    if (awaits_first_chunk_ && input.size() < empty_body.size() && input.starts_with('0')) {
      return boost::beast::http::error::need_more;
    }
    ErrorCode error;
    input.remove_prefix(this->put(boost::asio::const_buffer{input.data(), input.size()}, error));
    return error;
  }

  std::string_view take_piece() { return std::exchange(piece_, {}); }

 protected:
  using Text = boost::beast::string_view;

  static std::string_view view(Text text) { return {text.data(), text.size()}; }

  virtual void on_head_field(std::string_view name, std::string_view value, ErrorCode& error) = 0;

 private:
  void on_request_impl(boost::beast::http::verb, Text, Text, int, ErrorCode&) override {}
  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_field_impl(boost::beast::http::field, Text name, Text value, ErrorCode& error) final {
    if (!this->is_header_done()) on_head_field(view(name), view(value), error);
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(boost::beast::http::field, Text, Text, ErrorCode&) final {}
#endif
  void on_header_impl(ErrorCode&) final { awaits_first_chunk_ = this->chunked(); }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, ErrorCode&) final {}
  std::size_t on_body_impl(Text body, ErrorCode&) final { return (piece_ = view(body)).size(); }
  void on_chunk_header_impl(std::uint64_t, Text, ErrorCode&) final { awaits_first_chunk_ = false; }
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, ErrorCode& error) final {
    return on_body_impl(body, error);
  }
  void on_finish_impl(ErrorCode&) final {}

  std::string_view piece_;
  bool awaits_first_chunk_ = false;
};

}  // namespace sakia::impl
