#include "net/http/client_connection.hpp"

#include "core/clock.hpp"
#include "core/units.hpp"
#include "net/http/http_message.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <utility>

namespace sakia::impl {
namespace {

/// Shorter than servers commonly keep one, so that few close it just as it is used.
constexpr Duration pooled_time = std::chrono::seconds{30};
/// Of one call. Each counts as progress, so without a limit a call might never end.
constexpr int most_interims = 100;

bool usually_has_body(std::string_view method) {
  return method == "POST" || method == "PUT" || method == "PATCH";
}

}  // namespace

ClientConnection::ClientConnection(Loop& loop, const Upstream& upstream)
    : stream_{loop, *this, upstream.address, upstream.tls, upstream.server_name} {
  const auto set = [this](int level, int option, int value) {
    ::setsockopt(stream_.fd(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  if (!upstream.unreachable_after) return;
  constexpr int probe_seconds = 1;
  set(IPPROTO_TCP, TCP_KEEPIDLE, probe_seconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, probe_seconds);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT,
      static_cast<int>(*upstream.unreachable_after / std::chrono::milliseconds{1}));
}

void ClientConnection::start(const Upstream& upstream, const CallHead& head,
                             CallListener& listener) {
  state_ = State::head;
  listener_ = &listener;
  connect_time_ = upstream.connect_time;
  silence_ = upstream.silence;
  continue_time_ = upstream.continue_time;
  last_progress_ = uptime();
  is_head_request_ = head.method == "HEAD";
  is_chunked_ = !head.body_size;
  body_left_ = head.body_size.value_or(0);
  has_sent_ = false;
  interims_ = 0;
  has_whole_request_ = head.body_size == 0;
  owes_room_ = !has_whole_request_;
  awaits_continue_ = head.expects_continue && !has_whole_request_;

  std::string& out = unsent_;
  out.append(head.method).append(" ").append(head.target).append(" HTTP/1.1\r\nHost: ");
  if (head.host.empty()) out += to_string(upstream.address);
  out.append(head.host).append("\r\n").append(head.fields);
  if (is_chunked_) {
    out += "Transfer-Encoding: chunked\r\n";
  } else if (body_left_ > 0 || usually_has_body(head.method)) {
    out.append("Content-Length: ").append(std::to_string(body_left_)).append("\r\n");
  }
  out += awaits_continue_ ? "Expect: 100-continue\r\n\r\n" : "\r\n";
  stream_.look_afresh();  // The server's close may have come right behind its last response.
  stream_.ask_for_turn();
}

void ClientConnection::write(std::string_view piece) {
  if (state_ != State::head || !can_send_ || piece.empty()) return;
  unsent_.erase(0, std::exchange(written_, 0));
  if (unsent_.empty()) last_progress_ = uptime();
  if (is_chunked_) {
    append_chunk(unsent_, piece);
  } else {
    // More would be taken for another request.
    piece = piece.substr(0, body_left_);
    unsent_ += piece;
    body_left_ -= piece.size();
    has_whole_request_ = body_left_ == 0;
  }
  owes_room_ |= is_full();
  stream_.ask_for_turn();
}

void ClientConnection::end_body() {
  if (state_ != State::head || !can_send_ || !is_chunked_ || has_whole_request_) return;
  append_chunk(unsent_, {});
  has_whole_request_ = true;
  last_progress_ = uptime();
  stream_.ask_for_turn();
}

CallFailure::Sent ClientConnection::sent() const {
  if (!has_sent_) return CallFailure::Sent::nothing;
  return has_whole_request_ && unsent_.empty() ? CallFailure::Sent::all : CallFailure::Sent::part;
}

void ClientConnection::release() {
  listener_ = nullptr;
  stream_.ask_for_turn();
}

void ClientConnection::advance(std::span<char> buffer) {
  const Duration now = uptime();
  std::size_t total = 0;
  while (state_ != State::closed && total < buffer.size()) {
    // What has come is looked at first, so that nothing is sent to a server that has closed.
    std::size_t moved = 0;
    if (listener_ != nullptr || state_ == State::idle) moved += receive(buffer);
    if (listener_ == nullptr && state_ != State::idle) state_ = State::closed;
    if (state_ == State::head) moved += send();
    if (moved == 0) break;
    last_progress_ = now;
    total += moved;
  }
  if (now >= deadline()) on_deadline();
  if (state_ == State::closed) return;
  total >= buffer.size() ? stream_.ask_for_turn() : stream_.ask_for_turn_by(deadline());
}

void ClientConnection::offer_room() {
  if (!owes_room_ || awaits_continue_ || has_whole_request_ || is_full()) return;
  owes_room_ = false;
  listener_->on_room();
}

std::size_t ClientConnection::send() {
  if (!can_send_) return 0;
  offer_room();
  if (unsent_.empty() || listener_ == nullptr) return 0;
  const auto size = stream_.write(std::string_view{unsent_}.substr(written_, window));
  if (!size) {
    can_send_ = false;
    // A server that refuses a request need not hear it out, so its answer may still come.
    if (!has_sent_) on_connection_end();
    return 0;
  }
  has_sent_ |= *size > 0;
  written_ += *size;
  if (written_ == unsent_.size()) {
    unsent_.clear();
    written_ = 0;
  }
  return *size;
}

std::size_t ClientConnection::receive(std::span<char> buffer) {
  const bool was_paused = std::exchange(is_paused_, state_ == State::body && listener_->is_full());
  if (is_paused_) return 0;
  if (was_paused) last_progress_ = uptime();
  try {
    const auto size = stream_.read(buffer);
    if (!size) on_connection_end();
    if (size.value_or(0) == 0) return 0;
    if (state_ == State::idle) {
      state_ = State::closed;
      return 0;
    }
    std::string_view input{buffer.data(), *size};
    if (!unparsed_.empty()) input = unparsed_.append(input);
    parse(input);
    unparsed_ = std::string{input};
    return *size;
  } catch (const Error& error) {
    fail(error.what());
    return 0;
  }
}

void ClientConnection::parse(std::string_view& input) {
  while (state_ == State::head) {
    const ResponseHead* head = parser_.read_head(input, is_head_request_);
    if (head == nullptr) return;
    take(*head);
  }
  // After a release too: if all of the response is here, the connection can be kept.
  for (std::string_view piece; !(piece = parser_.read_body(input)).empty();) {
    if (listener_ != nullptr) listener_->on_body(piece);
  }
  if (parser_.is_done()) finish(input.empty() && parser_.keeps_alive());
}

void ClientConnection::take(const ResponseHead& head) {
  if (head.status == 100) awaits_continue_ = false;
  if (head.status < 200) {
    if (++interims_ > most_interims) {
      throw Error{"it has sent more than " + std::to_string(most_interims) + " interim responses"};
    }
    if (head.status != 100 && listener_ != nullptr) listener_->on_interim(head);
    return;
  }
  awaits_continue_ = false;
  state_ = State::body;
  if (listener_ != nullptr) listener_->on_head(head);
}

void ClientConnection::on_connection_end() {
  const std::string& failure = stream_.failure().text;
  if (state_ == State::body && parser_.needs_end() && failure.empty()) return finish(false);
  fail(failure.empty() ? "it has closed the connection" : failure);
}

Duration ClientConnection::deadline() const {
  if (state_ == State::closed) return Duration::max();
  if (state_ == State::idle) return last_progress_ + pooled_time;
  if (!has_sent_) return last_progress_ + connect_time_;
  if (awaits_continue_ && continue_time_) return last_progress_ + *continue_time_;
  const bool waits_for_body =
      state_ == State::head && unsent_.empty() && !has_whole_request_ && !awaits_continue_;
  return silence_ && !is_paused_ && !waits_for_body ? last_progress_ + *silence_ : Duration::max();
}

void ClientConnection::on_deadline() {
  if (state_ == State::idle) {
    state_ = State::closed;
  } else if (!has_sent_) {
    fail("it took no connection within " + format_duration(connect_time_), true);
  } else if (awaits_continue_ && continue_time_) {
    awaits_continue_ = false;
    stream_.ask_for_turn();
  } else {
    fail("it was silent for " + format_duration(*silence_), true);
  }
}

void ClientConnection::finish(bool can_go_on) {
  state_ = can_go_on && sent() == CallFailure::Sent::all ? State::idle : State::closed;
  if (unsent_.capacity() > 4 * limits::kib) unsent_.shrink_to_fit();
  if (listener_ != nullptr) listener_->on_end();
}

void ClientConnection::fail(const std::string& text, bool is_late) {
  const bool is_under_way = std::exchange(state_, State::closed) != State::idle;
  if (is_under_way && listener_ != nullptr) listener_->on_failure({sent(), text, is_late, is_late});
}

}  // namespace sakia::impl
