#include "sdk/client/connection.hpp"

#include "core/clock.hpp"
#include "core/ids.hpp"

#include <algorithm>
#include <functional>
#include <thread>
#include <utility>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t most_idle = 16;

/// Up to half as long again, so that callers do not come back all at once.
Duration with_jitter(Duration pause) {
  return pause + Duration{random_origin() % static_cast<std::uint64_t>(pause.count() / 2 + 1)};
}

/// A frozen node keeps what it is sent, and may act on it once it runs again.
bool could_do_harm_later(const Exchange& exchange) {
  return exchange.method != "GET" && std::ranges::none_of(exchange.headers, [](const auto& line) {
           return line.starts_with("Idempotency-Key:");
         });
}

}  // namespace

Response Connection::send(const Exchange& exchange) {
  for (ReconnectPolicy waiting = patience();;) {
    auto tried = attempt(exchange, waiting);
    if (auto* response = std::get_if<Response>(&tried)) return std::move(*response);
    std::this_thread::sleep_for(std::get<Duration>(tried));
  }
}

std::variant<Response, Duration> Connection::attempt(const Exchange& exchange,
                                                     ReconnectPolicy& patience) {
  const std::size_t address = pick(patience);
  auto tried = perform(address, exchange);
  const auto* failure = std::get_if<TransientFailure>(&tried);
  if (failure != nullptr && failure->kind == TransientFailure::Kind::hang_up &&
      !exchange.is_repeatable) {
    endpoints_->move_on_from(address);
    throw Error{failure->message + "; see whether the call took effect before you repeat it"};
  }
  return judge(address, std::move(tried), patience);
}

void Connection::prepare(Transfer& transfer, std::size_t address, const Exchange& exchange) const {
  Transfer::IsAlive is_alive;
  // Giving a try up early helps only if another can follow it.
  if (endpoints_->size() > 1 && exchange.is_repeatable) {
    is_alive = std::bind_front(&EndpointList::is_alive, endpoints_.get(), address);
  }
  transfer.prepare(endpoints_->at(address), exchange, std::move(is_alive));
}

std::variant<Response, Duration> Connection::judge(std::size_t address,
                                                   std::variant<Response, TransientFailure> tried,
                                                   ReconnectPolicy& patience) {
  if (auto* response = std::get_if<Response>(&tried)) {
    has_answered_ = true;
    endpoints_->stay_at(address);
    return std::move(*response);
  }
  using enum TransientFailure::Kind;
  auto& failure = std::get<TransientFailure>(tried);
  failure.kind == overloaded ? endpoints_->stay_at(address) : endpoints_->move_on_from(address);
  const std::string& url = endpoints_->at(address).url();
  if (endpoints_->size() > 1 && failure.message.find(url) == std::string::npos) {
    failure.message = url + ": " + failure.message;
  }
  if (failure.kind == hang_up) has_connected_ = true;
  if (failure.kind == busy || failure.kind == overloaded || failure.received > 0)
    has_answered_ = true;
  using enum ReconnectPolicy::Contact;
  const auto contact = has_answered_ ? answered : has_connected_ ? connected : none;
  const Duration now = uptime();
  const Duration pause = patience.after(address, failure, now, contact);
  if (const auto notice = patience.take_notice(failure, now)) tell_(*notice);
  return with_jitter(pause);
}

std::variant<Response, TransientFailure> Connection::perform(std::size_t address,
                                                             const Exchange& exchange) {
  if (endpoints_->size() > 1 && could_do_harm_later(exchange)) {
    if (auto failure = endpoints_->probe(address)) return std::move(*failure);
  }
  std::unique_ptr<Transfer> transfer;
  if (const std::lock_guard lock{idle_mutex_}; !idle_.empty()) {
    transfer = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!transfer) transfer = std::make_unique<Transfer>();
  prepare(*transfer, address, exchange);
  auto tried = transfer->conclude(curl_easy_perform(transfer->handle()));
  const std::lock_guard lock{idle_mutex_};
  if (idle_.size() < most_idle) idle_.push_back(std::move(transfer));
  return tried;
}

}  // namespace sakia::impl::remote
