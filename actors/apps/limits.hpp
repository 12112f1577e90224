// The service's fixed limits. docs/limits.md explains each.
#pragma once

#include "core/limits.hpp"

namespace sakia::impl::limits {

inline constexpr std::size_t app_files = 50'000;
inline constexpr std::uint64_t app_size = gib;
inline constexpr std::size_t path_size = kib;  ///< Of a file within an app.
inline constexpr std::size_t uploads = 16;     ///< At once, from admission to the answer.

/// The longest pause between two tries to load a version whose requests wait.
inline constexpr Duration reload_pause = std::chrono::minutes{1};

/// How long a version that has taken all traffic is watched, unless its deploy says otherwise.
inline constexpr Duration watch_time = std::chrono::minutes{10};

/// Of one import, which is held in memory several times over until it is stored.
inline constexpr std::uint64_t import_body_size = gib;
inline constexpr std::size_t import_lines = 8'000'000;

inline constexpr std::size_t call_objects = 1'000'000;
inline constexpr std::size_t idempotency_key_size = kib;
inline constexpr std::size_t waiters = 10'000;  ///< For one request.
inline constexpr std::size_t listed_requests = 1000;
inline constexpr std::uint64_t journal_backlog = 64 * mib;

/// Ended requests that an app keeps in memory, and the most that they take.
inline constexpr std::size_t recent_requests = 1000;
inline constexpr std::uint64_t recent_size = 8 * mib;
inline constexpr std::uint64_t recent_result_size = 64 * kib;  ///< A larger one is not among them.

/// What a kept request, and each of its late objects, count for in `late_quota` beyond their bytes.
inline constexpr std::uint64_t late_request_overhead = 4 * kib;
inline constexpr std::uint64_t late_object_overhead = 32;

/// Of the store for uploads and for results that are read back. More spills.
inline constexpr std::uint64_t scratch_size = 32 * mib;

// In a cluster.

/// How long a deploy waits for its node to claim the app.
inline constexpr Duration claim_time = std::chrono::seconds{10};
/// And then for gateways to hear of its routes.
inline constexpr Duration publication_time = std::chrono::seconds{2};
/// How long a claim is kept for the app's processes to end.
inline constexpr Duration unload_time = std::chrono::seconds{2};
/// How long a write that PostgreSQL has taken shows that its writer is not fenced.
inline constexpr Duration confirmed_time = std::chrono::milliseconds{500};

/// How long a follower acts on its home's terms, and how often the home renews them.
inline constexpr Duration terms_time = std::chrono::seconds{2};
inline constexpr Duration exchange_pause = std::chrono::milliseconds{100};
inline constexpr std::size_t waiting_exchanges = 1000;  ///< For one follower.
/// How long a node's status, metrics and list of apps wait for its followers' figures.
inline constexpr Duration figures_time = std::chrono::milliseconds{500};
/// After a follower has failed to load a version.
inline constexpr Duration follower_reload_pause = std::chrono::seconds{10};

}  // namespace sakia::impl::limits
