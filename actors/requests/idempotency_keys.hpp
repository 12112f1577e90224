// Lets one idempotency key start one request. No clock, thread or I/O.
#pragma once

#include "actors/apps/refusal.hpp"
#include "buckets/journal/stored.hpp"

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sakia::impl {

/// The keys of one app that are being looked up or stored. The store remembers all others.
///
/// Only the first call with a key may look it up, and start a request if the key is free. Calls
/// that come meanwhile wait for the same answer.
class IdempotencyKeys {
 public:
  struct Call {
    std::string digest;
    Duration delay{};
    Reply<RequestId> reply;  ///< The caller's own; this class only hands it back.
  };
  struct Verdict {
    Reply<RequestId> reply;
    Answer<RequestId> request;
  };

  /// Returns whether the caller must now look the key up, store a request if it is free, and then
  /// call `settle`.
  [[nodiscard]] bool arrive(const std::string& key, Call call);
  /// `owner` is the key's record in the store, or why there is none. Returns what to tell each
  /// call.
  [[nodiscard]] std::vector<Verdict> settle(const std::string& key, const Answer<StoredKey>& owner);

  [[nodiscard]] bool is_empty() const { return open_.empty(); }

 private:
  std::unordered_map<std::string, std::vector<Call>> open_;
};

Refusal key_mismatch(std::string_view key);

}  // namespace sakia::impl
