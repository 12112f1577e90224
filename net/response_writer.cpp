#include "net/response_writer.hpp"

#include "core/limits.hpp"
#include "net/request_parser.hpp"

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
  out.append(reason_phrase(response.status)).append("\r\n").append(date_line());
  out += response.fields;
  if (response.status != 204) {
    const std::uint64_t size =
        response.body.size() + (response.source ? response.source->size() : 0);
    out.append("Content-Length: ").append(std::to_string(size)).append("\r\n");
  }
  if (!framing.keeps_alive) {
    out += "Connection: close\r\n";
  } else if (framing.is_version_1_0) {
    out += "Connection: keep-alive\r\n";
  }
  out += "\r\n";
  if (!framing.omits_body) {
    out += response.body;
    source_ = std::move(response.source);
  }
  gather();
}

void ResponseWriter::start_continue() { unwritten_ = "HTTP/1.1 100 Continue\r\n\r\n"; }

void ResponseWriter::gather() {
  while (source_ && large_piece_.empty() && gathered_.size() < gather_size) {
    const std::string_view piece = source_->next();
    if (piece.empty()) {
      source_.reset();
    } else if (piece.size() < gather_size) {
      gathered_ += piece;
    } else {
      large_piece_ = piece;
    }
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
