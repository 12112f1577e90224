// A request's partial results, as server-sent events.
#include "actors/requests/event_log.hpp"
#include "core/text.hpp"
#include "net/async/strand.hpp"
#include "server/api/routes.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <memory>
#include <string>
#include <utility>

namespace sakia::impl::routes {
namespace {

/// Keeps proxies and clients from taking a quiet stream for a dead one.
constexpr Duration keep_alive_time = std::chrono::seconds{10};
constexpr std::size_t event_piece_size = 64 * limits::kib;

/// The format cannot carry a carriage return, or bytes that are not UTF-8.
bool fits_event_stream(std::string_view bytes) {
  return bytes.find('\r') == std::string_view::npos && is_utf8(bytes);
}

std::string event_base64(std::string_view bytes) {
  std::string text(4 * ((bytes.size() + 2) / 3) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

void append_event_data(std::string& out, std::string_view data) {
  for (bool has_more = true; has_more;) {
    has_more = data.find('\n') != std::string_view::npos;
    out.append("data: ").append(take_until(data, '\n')) += '\n';
  }
  out += '\n';
}

void append_event(std::string& out, RequestId request, const RequestEvent& event) {
  out += "id: " + std::to_string(event.id) + "\n";
  if (event.kind == RequestEvent::Kind::gap) {
    out += "event: gap\n";
    return append_event_data(out, R"({"missed":)" + std::to_string(event.missed) + "}");
  }
  if (event.function.empty()) {
    out += "event: reset\n";
    return append_event_data(out, R"({"function":null,"invocation":null,"attempt":null})");
  }
  const std::string invocation = invocation_id(request, event.serial, event.hop);
  const std::string attempt = std::to_string(event.attempt);
  out += "invocation: " + invocation + "\nattempt: " + attempt + "\n";
  if (event.kind == RequestEvent::Kind::reset) {
    out += "event: reset\n";
    append_event_data(out, R"({"function":)" + json_string(event.function) + R"(,"invocation":")" +
                               invocation + R"(","attempt":)" + attempt + "}");
  } else if (fits_event_stream(event.bytes)) {
    append_event_data(out, event.bytes);
  } else {
    out += "event: base64\n";
    append_event_data(out, event_base64(event.bytes));
  }
}

/// Reads the log at its client's pace, so a slow client costs no memory.
class EventSource final : public BodySource {
 public:
  EventSource(Strand& strand, Responder responder, RequestId request, std::shared_ptr<EventLog> log,
              std::uint64_t after)
      : strand_{strand},
        responder_{std::move(responder)},
        request_{request},
        log_{std::move(log)},
        position_{after} {
    log_->notify(wake_);
  }
  EventSource(const EventSource&) = delete;
  ~EventSource() override {
    if (timer_) strand_.cancel(*timer_);
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }

  [[nodiscard]] Flow flow() const override { return has_news_ ? Flow::ready : Flow::waiting; }

  std::string_view next() override {
    piece_.clear();
    if (has_ended_) return piece_;
    if (position_ > log_->last_id()) {  // Its client has read a log that is gone.
      append_event(piece_, request_, {.kind = RequestEvent::Kind::reset});
      position_ = 0;
    }
    while (piece_.size() < event_piece_size) {
      const auto event = log_->after(position_);
      if (!event) return caught_up();
      append_event(piece_, request_, *event);
      position_ = event->id;
    }
    return piece_;
  }

 private:
  std::string_view caught_up() {
    if (timer_) strand_.cancel(*std::exchange(timer_, {}));
    if (const auto state = log_->end()) {
      has_ended_ = true;
      if (*state == RequestState::running) return piece_;  // The client is to connect again.
      piece_ += "event: end\n";
      append_event_data(piece_, std::string{R"({"state":")"} + name_of_state(*state) + "\"}");
      return piece_;
    }
    has_news_ = false;
    timer_ = strand_.after(keep_alive_time, [this] { (*wake_)(); });
    if (piece_.empty()) piece_ = ": the request is running\n\n";
    return piece_;
  }

  Strand& strand_;
  const Responder responder_;
  const RequestId request_;
  const std::shared_ptr<EventLog> log_;
  std::uint64_t position_;
  std::string piece_;
  bool has_news_ = true;
  bool has_ended_ = false;
  std::optional<Strand::Timer> timer_;
  const std::shared_ptr<std::function<void()>> wake_ =
      std::make_shared<std::function<void()>>([this] {
        if (!std::exchange(has_news_, true)) responder_.resume();
      });
};

std::uint64_t last_event_id(const HttpRequest& request) {
  const std::string_view text = request.field("Last-Event-ID").value_or("");
  std::uint64_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (text.empty() || (error == std::errc{} && end == text.data() + text.size())) return id;
  throw UsageError{"the header Last-Event-ID has " + quote(text) + ", which is no event's ID"};
}

}  // namespace

void follow_events(const Routed& call) {
  Service& service = call.backend.service;
  const RequestId id = request_named(call.names[0]);
  const auto respond = [&service, responder = call.responder, id,
                        after = last_event_id(call.request)](std::shared_ptr<EventLog> log) {
    HttpResponse response = typed_response(200, "text/event-stream");
    response.add_field("Cache-Control", "no-store");
    response.source =
        std::make_unique<EventSource>(service.strand(), responder, id, std::move(log), after);
    return response;
  };
  service.follow(id, reply_to<std::shared_ptr<EventLog>>(call.responder, respond));
}

}  // namespace sakia::impl::routes
