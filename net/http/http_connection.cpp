#include "net/http/http_connection.hpp"

#include "core/clock.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// So much of a refused body is read for the sake of keeping the connection.
constexpr std::uint64_t small_body_size = 64 * limits::kib;
constexpr std::size_t head_read_size = 16 * limits::kib;
/// A client that has closed looks like one that has only ended its sending, and still reads.
constexpr Duration half_closed_time = 500ms;
constexpr Duration linger_silence = 5s;
constexpr Duration linger_time = 30s;
constexpr Duration linger_time_when_stopping = 200ms;

}  // namespace

HttpConnection::HttpConnection(Fd socket, HttpContext& context, std::optional<HttpError> refusal)
    : stream_{context.loop, *this, std::move(socket), context.tls},
      context_{context},
      refusal_{std::move(refusal)},
      parser_{context.limits} {
  set_deadline(refusal_ ? linger_silence : context_.limits.client_timeout);
}

HttpConnection::HttpConnection(MovingConnection moving, HttpContext& context)
    : stream_{context.loop, *this, std::move(moving.stream)},
      context_{context},
      parser_{context.limits},
      unparsed_{std::move(moving.unparsed)},
      must_parse_{true},
      framing_{.omits_body = unparsed_.starts_with("HEAD ")},
      moves_{moving.moves} {
  set_deadline(context_.limits.client_timeout);
}

bool Responder::move_to(std::size_t sibling) const {
  HttpConnection* connection = exchange_->connection;
  return connection != nullptr && connection->move_to(sibling);
}

bool HttpConnection::move_to(std::size_t sibling) {
  if (!is_in_on_request_ || moves_ == HttpLimits::most_moves || !reserve(sibling)) return false;
  exchange_->on_abandon = nullptr;
  abandon();
  state_ = State::moving;
  return true;
}

void HttpConnection::take_turn() {
  context_.now = uptime();
  bool has_more = advance();
  if (state_ == State::moving)
    return on_moved({stream_.detach(), std::move(unparsed_), moves_ + 1});
  if (deadline_ <= context_.now) {
    on_deadline();
    has_more = true;
  }
  if (state_ == State::closed) return on_closed();
  has_more ? stream_.ask_for_turn() : stream_.ask_for_turn_by(deadline_);
}

bool HttpConnection::advance() {
  moved_ = 0;
  while (moved_ < HttpContext::slice_size) {
    try {
      if (!step()) return false;
    } catch (const HttpError& error) {
      refuse(error);
    }
  }
  return true;
}

bool HttpConnection::step() {
  if (!interims_.empty() && (state_ == State::waiting || state_ == State::body) &&
      write_interims()) {
    return true;
  }
  switch (state_) {
    case State::idle:
    case State::head:
      return receive();
    case State::body:
      return !stalls(reader_ && reader_->is_full()) && receive();
    case State::writing:
      return write();
    case State::lingering:
      return linger();
    case State::waiting:
      notice_departure();
      return false;
    case State::moving:
    case State::closed:
      break;
  }
  return false;
}

bool HttpConnection::stalls(bool must_wait) {
  if (std::exchange(is_stalled_, must_wait) != must_wait) {
    deadline_ = Duration::max();
    if (!must_wait) set_deadline(context_.limits.client_timeout);
  }
  if (must_wait) notice_departure();
  return must_wait;
}

void HttpConnection::notice_departure() {
  if (deadline_ != Duration::max()) return;
  const TcpStream::PeerState peer = stream_.peer_state();
  if (peer == TcpStream::PeerState::open) return;
  set_deadline(peer == TcpStream::PeerState::gone ? 0ms : half_closed_time);
}

bool HttpConnection::receive() {
  std::string_view input = unparsed_;
  if (!std::exchange(must_parse_, false)) {
    const std::span<char> buffer{context_.buffer};
    const auto size = stream_.read(state_ == State::body ? buffer : buffer.first(head_read_size));
    if (!size && stream_.failure().kind == TcpStream::Failure::Kind::plain_http) {
      stream_.drop_tls();
      throw HttpError{400, "this port takes TLS; use https://"};
    }
    if (!size) close();
    if (size.value_or(0) == 0) return false;
    count_progress(*size);
    input = {buffer.data(), *size};
    if (!unparsed_.empty()) input = unparsed_.append(input);
  }
  state_ == State::body ? parse_body(input) : parse_head(input);
  if (unparsed_.empty()) {
    unparsed_ = input;
  } else {
    unparsed_.erase(0, unparsed_.size() - input.size());
    if (unparsed_.empty() && unparsed_.capacity() > limits::kib) unparsed_.shrink_to_fit();
  }
  return true;
}

void HttpConnection::parse_head(std::string_view& input) {
  framing_ = {.omits_body = input.starts_with("HEAD ")};
  const std::string_view whole = input;
  HttpRequest* request = parser_.read_head(input);
  if (request == nullptr) {
    if (state_ == State::idle && !input.empty()) enter(State::head);
    return;
  }
  framing_ = {request->method == "HEAD", request->keeps_alive, request->is_version_1_0};
  if (refusal_) return refuse(*refusal_);
  request->client = client_;
  request->has_tls = stream_.has_tls();
  request->moves = moves_;
  expects_continue_ = request->expects_continue;
  has_small_body_ = request->body_size && *request->body_size <= small_body_size;
  exchange_ = std::make_shared<Exchange>();
  exchange_->mailbox = context_.mailbox;
  exchange_->connection.store(this, std::memory_order_relaxed);
  enter(State::waiting);
  is_in_on_request_ = true;
  guarded([&] { context_.handler.on_request(*request, Responder{exchange_}); });
  is_in_on_request_ = false;
  if (state_ == State::moving) {
    input = whole;  // The other server parses the head again.
  } else {
    moves_ = 0;
  }
}

void HttpConnection::parse_body(std::string_view& input) {
  while (state_ == State::body) {
    const std::string_view piece = parser_.read_body(input);
    if (piece.empty()) break;
    if (!reader_) continue;
    if (exchange_->interceptor) exchange_->interceptor->on_body(piece);
    guarded([&] { reader_->feed(piece); });
  }
  if (state_ != State::body || !parser_.is_done()) return;
  if (!reader_) return enter(State::idle);
  enter(State::waiting);
  guarded([reader = std::move(reader_)] { reader->finish(); });
}

template <class Call>
void HttpConnection::guarded(Call call) {
  try {
    call();
  } catch (const std::exception& error) {
    if (state_ != State::moving) take(context_.handler.explain(error));
  }
}

void HttpConnection::take(std::unique_ptr<BodyReader> reader) {
  reader_ = std::move(reader);
  if (!std::exchange(expects_continue_, false)) return enter(State::body);
  writer_.start_continue();
  after_writing_ = State::body;
  enter(State::writing);
}

void HttpConnection::take(HttpResponse response) {
  if (state_ == State::writing) return close();  // It has not even taken `100 Continue`.
  if (exchange_) {
    exchange_->on_abandon = nullptr;
    if (is_taken_over(response)) return;
    if (response.source) {
      sent_exchange_ = exchange_;
      sent_exchange_->sender = this;
    }
    abandon();
  }
  const bool can_skip_body = parser_.is_done() || (has_small_body_ && !expects_continue_);
  const bool shows_end = !framing_.is_version_1_0 || !response.source || response.source->size();
  framing_.keeps_alive &= can_skip_body && shows_end && !context_.is_stopping;
  after_writing_ = !framing_.keeps_alive ? State::lingering
                   : parser_.is_done()   ? State::idle
                                         : State::body;
  ++context_.responses[response.status];
  writer_.start(std::move(response), framing_);
  enter(State::writing);
}

void HttpConnection::take(const Mailbox::Interim& interim) {
  constexpr std::size_t most_unwritten = 16 * limits::kib;
  if (framing_.is_version_1_0 || state_ == State::writing || interims_.size() > most_unwritten) {
    return;
  }
  interims_.append("HTTP/1.1 ").append(std::to_string(interim.status)).append(" ");
  interims_.append(reason_phrase(interim.status)).append("\r\n").append(interim.fields) += "\r\n";
}

bool HttpConnection::is_taken_over(const HttpResponse& response) {
  const auto interceptor = std::move(exchange_->interceptor);
  if (!interceptor || !interceptor->takes_over(response, Responder{exchange_})) return false;
  reader_.reset();
  enter(State::waiting);
  return true;
}

void HttpConnection::refuse(const HttpError& error) {
  if (state_ == State::body && !reader_) return enter(State::lingering);  // It has its answer.
  abandon();
  framing_.keeps_alive = false;
  take(context_.handler.explain(error));
}

bool HttpConnection::write_interims() {
  const auto size = stream_.write(interims_);
  if (!size) close();
  if (size.value_or(0) == 0) return false;
  interims_.erase(0, *size);
  count_progress(*size);
  return true;
}

bool HttpConnection::write() {
  if (!interims_.empty()) return write_interims();
  const std::string_view bytes = writer_.next();
  const BodySource::Flow flow = bytes.empty() ? writer_.flow() : BodySource::Flow::ready;
  if (stalls(flow == BodySource::Flow::waiting)) return false;
  if (flow == BodySource::Flow::broken) {
    stream_.abort();
    close();
  } else if (!bytes.empty()) {
    const auto size = stream_.write(bytes.substr(0, HttpContext::slice_size));
    if (!size) close();
    if (size.value_or(0) == 0) return false;
    writer_.wrote(*size);
    count_progress(*size);
  } else if (stream_.has_unsent()) {
    return false;
  } else {
    end_sending();
    enter(context_.is_stopping ? State::lingering : after_writing_);
  }
  return true;
}

bool HttpConnection::linger() {
  const auto size = stream_.read(context_.buffer);
  if (!size) close();
  if (size.value_or(0) == 0) return false;
  moved_ += *size;
  set_deadline(std::min(linger_silence, linger_end_ - context_.now));
  return true;
}

void HttpConnection::on_deadline() {
  const auto time = [this] { return format_duration(context_.limits.client_timeout); };
  if (is_stalled_) return close();  // The client has gone.
  if (state_ == State::head && !unparsed_.empty()) {
    refuse({408, "the request's headers took more than " + time()});
  } else if (state_ == State::body) {
    refuse({408, "less than " + format_size(HttpLimits::least_progress) + " of the body came in " +
                     time()});
  } else if (state_ == State::writing) {
    stream_.abort();
    close();
  } else {
    close();
  }
}

void HttpConnection::stop() {
  if (state_ == State::lingering) {
    linger_end_ = context_.now + linger_time_when_stopping;
    set_deadline(linger_time_when_stopping);
  } else if (exchange_ || (state_ == State::head && !unparsed_.empty())) {
    refuse({503, "the server is stopping"});
  } else if (state_ != State::writing) {
    close();
  }
}

void HttpConnection::enter(State state) {
  state_ = state;
  is_stalled_ = false;
  must_parse_ = state == State::body || state == State::idle;
  if (state == State::waiting) {
    deadline_ = Duration::max();
  } else if (state == State::lingering) {
    stream_.end_writing();
    const Duration time = context_.is_stopping ? linger_time_when_stopping : linger_time;
    linger_end_ = context_.now + time;
    set_deadline(std::min(linger_silence, time));
  } else {
    const HttpLimits& limits = context_.limits;
    set_deadline(state == State::idle ? limits.idle_timeout : limits.client_timeout);
  }
}

void HttpConnection::set_deadline(Duration from_now) {
  deadline_ = context_.now + from_now;
  progress_ = 0;
}

void HttpConnection::count_progress(std::size_t size) {
  moved_ += size;
  if (state_ != State::body && state_ != State::writing) return;
  progress_ += size;
  if (progress_ >= HttpLimits::least_progress) set_deadline(context_.limits.client_timeout);
}

void HttpConnection::end_sending() {
  if (sent_exchange_) std::exchange(sent_exchange_, nullptr)->sender = nullptr;
}

void HttpConnection::abandon() {
  reader_.reset();
  const auto exchange = std::exchange(exchange_, nullptr);
  if (!exchange) return;
  exchange->connection.store(nullptr, std::memory_order_relaxed);
  exchange->interceptor.reset();
  if (const auto action = std::exchange(exchange->on_abandon, nullptr)) action();
}

void HttpConnection::close() {
  state_ = State::closed;
  deadline_ = Duration::max();
  end_sending();
  abandon();
}

}  // namespace sakia::impl
