#include "sdk/client/connection.hpp"

#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/units.hpp"

#include <thread>
#include <utility>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t most_idle = 16;

/// Up to half as long again, so that callers do not come back all at once.
Duration with_jitter(Duration pause) {
  return pause + Duration{random_origin() % static_cast<std::uint64_t>(pause.count() / 2 + 1)};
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
  auto tried = perform(exchange);
  const auto* failure = std::get_if<TransientFailure>(&tried);
  if (failure != nullptr && failure->kind == TransientFailure::Kind::hang_up &&
      !exchange.is_repeatable) {
    throw Error{failure->message + "; see whether the call took effect before you repeat it"};
  }
  return judge(std::move(tried), patience);
}

std::variant<Response, Duration> Connection::judge(std::variant<Response, TransientFailure> tried,
                                                   ReconnectPolicy& patience) {
  if (auto* response = std::get_if<Response>(&tried)) {
    has_answered_ = true;
    return std::move(*response);
  }
  const TransientFailure& failure = std::get<TransientFailure>(tried);
  if (failure.kind == TransientFailure::Kind::hang_up) has_connected_ = true;
  if (failure.kind == TransientFailure::Kind::busy || failure.received > 0) has_answered_ = true;
  using enum ReconnectPolicy::Contact;
  const auto contact = has_answered_ ? answered : has_connected_ ? connected : none;
  const Duration now = uptime();
  const Duration pause = patience.after(failure, now, contact);
  if (patience.is_worth_telling(now)) {
    tell_(failure.message + "; trying again for up to " + format_duration(patience_));
  }
  return with_jitter(pause);
}

std::variant<Response, TransientFailure> Connection::perform(const Exchange& exchange) {
  std::unique_ptr<Transfer> transfer;
  if (const std::lock_guard lock{idle_mutex_}; !idle_.empty()) {
    transfer = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!transfer) transfer = std::make_unique<Transfer>();
  transfer->prepare(endpoint_, exchange);
  auto tried = transfer->conclude(curl_easy_perform(transfer->handle()));
  const std::lock_guard lock{idle_mutex_};
  if (idle_.size() < most_idle) idle_.push_back(std::move(transfer));
  return tried;
}

}  // namespace sakia::impl::remote
