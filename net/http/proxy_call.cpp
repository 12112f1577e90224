#include "net/http/proxy_call.hpp"

#include "core/limits.hpp"
#include "core/units.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// Once so much of a response waits for the caller, no more is read.
constexpr std::size_t response_window = 128 * limits::kib;

}  // namespace

class ProxyCall::Reader final : public BodyReader {
 public:
  explicit Reader(std::shared_ptr<ProxyCall> proxy) : proxy_{std::move(proxy)} {}

  void feed(std::string_view piece) override { proxy_->take_request_piece(piece); }
  void finish() override { proxy_->take_request_end(); }
  [[nodiscard]] bool is_full() const override {
    return !proxy_->is_gathering_ && (!proxy_->is_sending_ || proxy_->call_->is_full());
  }

 private:
  std::shared_ptr<ProxyCall> proxy_;
};

class ProxyCall::Source final : public BodySource {
 public:
  Source(std::shared_ptr<ProxyCall> proxy, std::optional<std::uint64_t> size)
      : proxy_{std::move(proxy)}, size_{size} {}
  Source(const Source&) = delete;
  ~Source() override { proxy_->drop_call(); }

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return size_; }

  [[nodiscard]] Flow flow() const override {
    if (!proxy_->received_.empty() || proxy_->has_received_all_) return Flow::ready;
    return proxy_->is_trying() ? Flow::waiting : Flow::broken;
  }

  std::string_view next() override {
    if (proxy_->is_trying() && proxy_->is_full()) proxy_->call_->resume();
    piece_.clear();
    piece_.swap(proxy_->received_);
    return piece_;
  }

 private:
  std::shared_ptr<ProxyCall> proxy_;
  std::optional<std::uint64_t> size_;
  std::string piece_;
};

ProxyCall::ProxyCall(HttpClient& client, ProxiedRequest request, Responder responder)
    : client_{client}, request_{std::move(request)}, responder_{std::move(responder)} {}

void ProxyCall::begin() {
  responder_.on_abandon([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->has_answered_ = true;
    self->drop_call();
  });
  has_read_all_ = request_.body_size == 0 || request_.is_whole;
  is_gathering_ = !has_read_all_ && !request_.expects_continue && request_.body_size &&
                  *request_.body_size <= request_.most_kept;
  is_gathering_ ? read_body() : on_ready();
}

void ProxyCall::try_at(const Upstream& upstream, std::string_view fields) {
  if (has_answered_) return;
  const std::string all_fields = request_.fields + std::string{fields};
  try {
    call_ = client_.start(upstream,
                          {request_.method, request_.target, request_.host, all_fields,
                           request_.body_size, !has_read_all_ && request_.asks_first},
                          *this);
  } catch (const Error& error) {
    on_setback({CallFailure::Sent::nothing, error.what()});
  }
}

void ProxyCall::answer(HttpResponse response) {
  drop_call();
  if (!std::exchange(has_answered_, true)) responder_.send(std::move(response));
}

void ProxyCall::break_off(const std::string& cause) {
  if (is_trying()) on_failure({.sent = call_->sent(), .text = cause, .is_lasting = true});
}

void ProxyCall::read_body() {
  if (std::exchange(is_reading_, true)) return responder_.resume();
  responder_.read_body(std::make_unique<Reader>(shared_from_this()));
}

void ProxyCall::take_request_piece(std::string_view piece) {
  request_.keep(piece);
  if (is_sending_) call_->write(piece);
}

void ProxyCall::take_request_end() {
  has_read_all_ = true;
  if (is_sending_) call_->end_body();
  if (std::exchange(is_gathering_, false)) on_ready();
}

void ProxyCall::drop_call() {
  call_.reset();
  is_sending_ = false;
  if (has_answered_) on_over();
}

void ProxyCall::on_room() {
  if (!std::exchange(is_sending_, true)) call_->write(request_.body);
  has_read_all_ ? call_->end_body() : read_body();
}

void ProxyCall::on_interim(const ResponseHead& head) {
  if (passes_interims()) responder_.send_interim({head.status, proxied_response(head).fields});
}

void ProxyCall::on_head(const ResponseHead& head) {
  is_sending_ = false;
  if (!passes(head)) {
    drop_call();
    return on_turned_down(head.status);
  }
  if (most_gathered_) {
    gathered_head_ = head;
    return received_.clear();
  }
  has_answered_ = true;
  std::string{}.swap(request_.body);
  HttpResponse response = proxied_response(head);
  response.source = std::make_unique<Source>(shared_from_this(), head.body_size);
  on_response(head, std::move(response));
}

void ProxyCall::on_body(std::string_view piece) {
  if (received_.empty()) responder_.resume();
  received_ += piece;
  if (most_gathered_ && received_.size() > *most_gathered_) {
    break_off("its response is larger than the limit of " + format_size(*most_gathered_));
  }
}

bool ProxyCall::is_full() const { return !most_gathered_ && received_.size() >= response_window; }

void ProxyCall::on_end() {
  has_received_all_ = has_answered_ = true;
  drop_call();
  if (!most_gathered_) return responder_.resume();
  HttpResponse response = proxied_response(gathered_head_);
  response.body = std::move(received_);
  on_response(gathered_head_, std::move(response));
}

void ProxyCall::on_failure(const CallFailure& failure) {
  drop_call();
  has_answered_ ? responder_.resume() : on_setback(failure);
}

}  // namespace sakia::impl
