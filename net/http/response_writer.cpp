#include "net/http/response_writer.hpp"

#include "core/limits.hpp"
#include "net/http/request_parser.hpp"

#include <array>
#include <ctime>

namespace sakia::impl {
namespace {

constexpr std::size_t gather_size = 32 * limits::kib;
/// A larger buffer is not kept for the connection's next response.
constexpr std::size_t kept_size = 4 * limits::kib;

std::string_view date_line() {
  thread_local std::time_t written_at = 0;
  thread_local std::array<char, 64> line{};
  thread_local std::size_t size = 0;
  if (const std::time_t now = std::time(nullptr); now != written_at) {
    std::tm parts{};
    size = std::strftime(line.data(), line.size(), "Date: %a, %d %b %Y %T GMT\r\n",
                         ::gmtime_r(&now, &parts));
    written_at = now;
  }
  return {line.data(), size};
}

}  // namespace

void ResponseWriter::start(HttpResponse response, Framing framing) {
  std::string& out = gathered_;
  out.assign("HTTP/1.1 ").append(std::to_string(response.status)).append(" ");
  out.append(reason_phrase(response.status)).append("\r\n");
  if (!response.has_date) out += date_line();
  out += response.fields;
  const bool has_body = response.status != 204 && response.status != 304;
  const std::optional<std::uint64_t> rest = response.source ? response.source->size() : 0;
  is_chunked_ = has_body && !rest && !framing.is_version_1_0 && !framing.omits_body;
  if (is_chunked_) {
    out += "Transfer-Encoding: chunked\r\n";
  } else if (has_body && rest) {
    out.append("Content-Length: ").append(std::to_string(response.body.size() + *rest)) += "\r\n";
  }
  if (!framing.keeps_alive) {
    out += "Connection: close\r\n";
  } else if (framing.is_version_1_0) {
    out += "Connection: keep-alive\r\n";
  }
  out += "\r\n";
  if (has_body && !framing.omits_body) {
    if (!response.body.empty()) add(response.body);
    source_ = std::move(response.source);
  }
  gather();
}

void ResponseWriter::start_continue() { unwritten_ = "HTTP/1.1 100 Continue\r\n\r\n"; }

void ResponseWriter::add(std::string_view piece) {
  if (is_chunked_) return append_chunk(gathered_, piece);
  gathered_ += piece;
}

void ResponseWriter::gather() {
  while (source_ && large_piece_.empty() && gathered_.size() < gather_size &&
         source_->flow() == BodySource::Flow::ready) {
    const std::string_view piece = source_->next();
    if (piece.size() < gather_size || is_chunked_) {
      add(piece);
    } else {
      large_piece_ = piece;
    }
    if (piece.empty()) source_.reset();
  }
  unwritten_ = gathered_;
}

std::string_view ResponseWriter::next() {
  if (unwritten_.empty() && large_piece_.empty()) {
    gathered_.clear();
    gather();
    if (!source_ && gathered_.empty() && gathered_.capacity() > kept_size)
      gathered_.shrink_to_fit();
  }
  return unwritten_.empty() ? large_piece_ : unwritten_;
}

void ResponseWriter::wrote(std::size_t size) {
  (unwritten_.empty() ? large_piece_ : unwritten_).remove_prefix(size);
}

}  // namespace sakia::impl
