#include "sdk/client/reconnect_policy.hpp"

#include <sakia/error.hpp>
#include "core/units.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl::remote {
namespace {

/// Also what a server that has never been reached is given to open its port.
constexpr Duration quiet_time = std::chrono::seconds{1};
/// In a row, by something that has never answered.
constexpr int most_hang_ups = 4;
constexpr Duration longest_pause = std::chrono::milliseconds{500};

}  // namespace

std::size_t ReconnectPolicy::pick(std::size_t current) const {
  for (std::size_t step = 0; step < addresses_; ++step) {
    const std::size_t address = (current + step) % addresses_;
    if (!failures_.contains(address)) return address;
  }
  return current;
}

Duration ReconnectPolicy::after(std::size_t address, const TransientFailure& failure, Duration now,
                                Contact contact) {
  using enum TransientFailure::Kind;
  if (!since_ || failure.received > furthest_) since_ = now;
  furthest_ = std::max(furthest_, failure.received);
  if (failure.kind == overloaded) {
    failures_.erase(address);
  } else {
    failures_[address] = failure;
    if (failures_.size() < addresses_) return {};
  }
  hang_ups_ = failure.kind == hang_up ? hang_ups_ + 1 : 0;
  const Duration waited = now - *since_;
  give_up_if_hopeless(failure, waited, contact);
  pause_ = std::min(2 * pause_, longest_pause);
  return std::min(std::max(pause_, failure.pause), limit_ - waited);
}

void ReconnectPolicy::give_up_if_hopeless(const TransientFailure& last, Duration waited,
                                          Contact contact) const {
  using enum TransientFailure::Kind;
  const auto count = [this](TransientFailure::Kind kind) -> std::size_t {
    return std::ranges::count_if(failures_, [kind](auto& one) { return one.second.kind == kind; });
  };
  if (count(unauthorised) == addresses_) throw UsageError{describe(last, {})};
  if (count(unauthorised) + count(unfit) == addresses_) throw Error{describe(last, {})};
  const bool may_be_starting = count(absent) > 0 && waited < std::min(quiet_time, limit_);
  if (contact == Contact::none && !may_be_starting) {
    throw Error{
        describe(last, "; start one with \"sakia serve\", or name another in SAKIA_SERVER")};
  }
  if (hang_ups_ >= most_hang_ups && contact != Contact::answered) {
    throw Error{describe(last, "; if it uses TLS, write https://")};
  }
  if (waited >= limit_) throw Error{describe(last, " (tried for " + format_duration(limit_) + ")")};
}

std::optional<std::string> ReconnectPolicy::take_notice(const TransientFailure& last,
                                                        Duration now) {
  if (!since_ || now - *since_ < quiet_time) return std::nullopt;
  const bool has_others =
      last.kind != TransientFailure::Kind::overloaded && failures_.size() < addresses_;
  if (has_others || std::exchange(has_told_, true)) return std::nullopt;
  return describe(last, "; trying again for up to " + format_duration(limit_));
}

std::string ReconnectPolicy::describe(const TransientFailure& last,
                                      const std::string& advice) const {
  if (addresses_ == 1 || failures_.size() < addresses_) return last.message + advice;
  std::string text =
      "none of the server's " + std::to_string(addresses_) + " addresses works" + advice + ":";
  for (const auto& [address, failure] : failures_) text += "\n  " + failure.message;
  return text;
}

}  // namespace sakia::impl::remote
