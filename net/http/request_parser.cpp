#include "net/http/request_parser.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/beast_parser.hpp"

#include <boost/beast/http/status.hpp>

#include <functional>
#include <optional>
#include <utility>

namespace sakia::impl {
namespace {

namespace http = boost::beast::http;

/// For the method, the version and their spaces.
constexpr std::size_t rest_of_request_line = 64;

/// Fills `request` with views into `head`.
class RequestMessage final : public BeastParser<true> {
 public:
  RequestMessage(HttpRequest& request, std::string_view head, std::uint64_t most_body)
      : BeastParser{most_body}, request_{request}, head_{head} {}

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, ErrorCode&) override {
    request_.method = view(method);
    request_.target = view(target);
    request_.is_version_1_0 = version == 10;
  }

  void on_head_field(std::string_view name, std::string_view value, ErrorCode& error) override {
    // Beast joins a folded value in a buffer of its own.
    const std::less<> before;
    if (!value.empty() &&
        (before(value.data(), head_.data()) || before(head_.end(), value.end()))) {
      error = http::error::bad_obs_fold;
    }
    request_.fields.push_back({name, value});
  }

  HttpRequest& request_;
  std::string_view head_;
};

[[noreturn]] void refuse_size(int status, const char* what, std::uint64_t limit, const char* key) {
  throw HttpError{status, std::string{what} + " larger than the limit of " + format_size(limit) +
                              " (the server's setting limits." + key + ")"};
}

}  // namespace

class RequestParser::Impl {
 public:
  explicit Impl(const HttpLimits& limits) : limits_{limits} {}

  HttpRequest* read_head(std::string_view& input) {
    while (scanned_ == 0 && input.starts_with("\r\n")) input.remove_prefix(2);
    if (input.empty() || input == "\r") return nullptr;
    const std::size_t size = measure_head(input);
    if (size == 0) return nullptr;

    std::string_view head = input.substr(0, size);
    input.remove_prefix(size);
    request_.fields.clear();
    message_.emplace(request_, head, limits_.body_size);
    if (!put(head) || !head.empty()) throw HttpError{400, "the request's headers are malformed"};
    if (request_.target.size() > limits_.target_size) refuse_target();
    request_.body_size =
        message_->chunked() ? std::nullopt : std::optional{message_->content_length().value_or(0)};
    request_.keeps_alive = message_->keep_alive();
    check_fields();
    return &request_;
  }

  std::string_view read_body(std::string_view& input) {
    while (!input.empty() && !is_done()) {
      if (!put(input)) {
        if (input.size() <= limits_.header_size) break;
        refuse_size(431, "a chunk's extensions or trailers are", limits_.header_size,
                    "header_size");
      }
      if (const std::string_view piece = message_->take_piece(); !piece.empty()) return piece;
    }
    return {};
  }

  [[nodiscard]] bool is_done() const { return !message_ || message_->is_done(); }

 private:
  /// 0 until it is complete. Beast would apply one limit, and anew to each part that it is given.
  std::size_t measure_head(std::string_view input) {
    if (static_cast<unsigned char>(input.front()) <= ' ') {
      throw HttpError{400, "this is not HTTP; if it is TLS, use http:// on this port"};
    }
    for (;;) {
      const std::size_t end = input.find('\n', scanned_);
      const bool has_line = end != std::string_view::npos;
      scanned_ = has_line ? end + 1 : input.size();
      if (line_size_ == 0 && scanned_ > limits_.target_size + rest_of_request_line) refuse_target();
      if (line_size_ > 0 && scanned_ - line_size_ > limits_.header_size) {
        refuse_size(431, "the headers are", limits_.header_size, "header_size");
      }
      if (!has_line) return 0;
      if (input[end - 1] != '\r') throw HttpError{400, "a header line does not end in CRLF"};
      if (line_size_ == 0) line_size_ = scanned_;
      if (input[end - 2] != '\n') continue;
      line_size_ = 0;
      return std::exchange(scanned_, 0);
    }
  }

  [[noreturn]] void refuse_target() const {
    refuse_size(414, "the path and query are", limits_.target_size, "target_size");
  }

  /// False if it needs more input.
  bool put(std::string_view& input) {
    const auto error = message_->parse(input);
    if (!error) return true;
    if (error == http::error::need_more) return false;
    if (error == http::error::body_limit) {
      refuse_size(413, "the body is", limits_.body_size, "body_size");
    }
    throw HttpError{400, "the request is not valid HTTP/1.1: " + error.message()};
  }

  /// What RFC 9112 asks of a server, and Beast leaves to it.
  void check_fields() {
    if (!request_.field("Host") && !request_.is_version_1_0) {
      throw HttpError{400, "the header Host is missing"};
    }
    if (const auto coding = request_.field("Transfer-Encoding")) {
      if (!equal_ignoring_case(*coding, "chunked") || request_.is_version_1_0) {
        throw HttpError{400, "the only Transfer-Encoding is chunked, in HTTP/1.1"};
      }
    }
    const std::string_view expectation = request_.field("Expect").value_or("");
    if (!expectation.empty() && !equal_ignoring_case(expectation, "100-continue")) {
      throw HttpError{417, "cannot meet the expectation " + quote(expectation)};
    }
    request_.expects_continue = !expectation.empty() && !request_.is_version_1_0 && !is_done();
  }

  const HttpLimits& limits_;
  std::size_t scanned_ = 0;    ///< Of the head so far.
  std::size_t line_size_ = 0;  ///< Of its first line, once that is complete.
  HttpRequest request_;
  std::optional<RequestMessage> message_;
};

RequestParser::RequestParser(const HttpLimits& limits) : impl_{std::make_unique<Impl>(limits)} {}

RequestParser::~RequestParser() = default;

HttpRequest* RequestParser::read_head(std::string_view& input) { return impl_->read_head(input); }

std::string_view RequestParser::read_body(std::string_view& input) {
  return impl_->read_body(input);
}

bool RequestParser::is_done() const { return impl_->is_done(); }

std::string_view reason_phrase(int status) {
  if (status == 103) return "Early Hints";
  const auto phrase = http::obsolete_reason(static_cast<http::status>(status));
  return {phrase.data(), phrase.size()};
}

}  // namespace sakia::impl
