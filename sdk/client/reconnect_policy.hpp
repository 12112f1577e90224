#pragma once

#include "sdk/client/exchange.hpp"

#include <map>
#include <optional>
#include <string>

namespace sakia::impl::remote {

/// Decides whether a call is tried again, when, and at which of the server's addresses. One serves
/// one run of failures. sdk/python/sakia/_reconnect_policy.py has the same rules.
class ReconnectPolicy {
 public:
  /// What has been seen of the server so far, at any address.
  enum class Contact { none, connected, answered };

  ReconnectPolicy(Duration limit, std::size_t addresses) : limit_{limit}, addresses_{addresses} {}

  /// The address for the next try: the first from `current` on that has not failed in this run, or
  /// `current` if all have.
  [[nodiscard]] std::size_t pick(std::size_t current) const;
  /// The pause before the next try. Throws `Error` to give up, but only once every address has been
  /// tried. `now` counts from any start.
  Duration after(std::size_t address, const TransientFailure& failure, Duration now,
                 Contact contact);

  /// Once, when the run has lasted long enough to tell the user of it: why it lasts.
  std::optional<std::string> take_notice(const TransientFailure& last, Duration now);

 private:
  /// The last failure, or with several addresses, that of each. `advice` is about them all.
  [[nodiscard]] std::string describe(const TransientFailure& last, const std::string& advice) const;
  void give_up_if_hopeless(const TransientFailure& last, Duration waited, Contact contact) const;

  Duration limit_;
  std::size_t addresses_;
  std::map<std::size_t, TransientFailure> failures_;  ///< The last of each address.
  std::optional<Duration> since_;
  Duration pause_ = std::chrono::milliseconds{10};
  std::uint64_t furthest_ = 0;
  int hang_ups_ = 0;
  bool has_told_ = false;
};

}  // namespace sakia::impl::remote
