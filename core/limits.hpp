// Fixed limits. docs/limits.md explains each.
#pragma once

#include <sakia/time.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace sakia::impl::limits {

inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = 1024 * kib;
inline constexpr std::uint64_t gib = 1024 * mib;

inline constexpr std::size_t key_size = 64 * kib;    ///< Of a key, and of a group.
inline constexpr std::size_t params_size = mib;      ///< Of all a request's parameters.
inline constexpr std::size_t cause_size = 16 * kib;  ///< A longer cause of failure is cut.
/// Of the record that describes one commit, or the inputs of one invocation.
inline constexpr std::size_t record_size = gib;
/// Of the node's own memory that live objects take, for keys, groups and the smallest payloads.
inline constexpr std::uint64_t metadata_size = 8 * gib;
inline constexpr std::size_t executors = 1024;
inline constexpr std::size_t shards = 64;  ///< Of one node.
inline constexpr std::size_t active_requests = 1'000'000;
inline constexpr std::size_t keyed_puts = 100'000;  ///< Into one request.
/// Of one app's cross-request triggers, at once. Past it, objects wait in front of the triggers.
inline constexpr std::size_t active_firings = 100'000;
/// Of one app, in front of its cross-request triggers. Past it, callers are refused or held up.
inline constexpr std::size_t waiting_objects = 1'000'000;

inline constexpr std::size_t name_size = kib;  ///< Of an app, a function and a bucket.
/// Of one app. Its plan takes two bits for each pair of a function and a bucket.
inline constexpr std::size_t functions = 20'000;
inline constexpr std::size_t buckets = 50'000;
inline constexpr std::size_t collections = 1000;
inline constexpr std::size_t value_size = 16 * mib;   ///< In a collection.
inline constexpr std::size_t writes_size = 64 * mib;  ///< Of one attempt's keys and values.
inline constexpr std::size_t import_file_size = 8 * gib;
/// Of eventual writes that only one node has. Past it, they wait for their coordinator.
inline constexpr std::uint64_t backlog_size = 256 * mib;
/// How long a process waits for another that has an app's collections open.
inline constexpr Duration collections_lock_time = std::chrono::minutes{1};
inline constexpr std::uint64_t manifest_size = 64 * mib;
inline constexpr std::uint64_t line_size =
    64 * mib;                                      ///< For `run --stream`; also of all in flight.
inline constexpr std::size_t stream_lines = 2048;  ///< In flight or unprinted; then reading waits.
/// Of compiled apps. Past it, those that were not used for longest go.
inline constexpr std::uint64_t compile_cache_size = gib;
inline constexpr std::uint64_t trace_size = 256 * mib;  ///< Later attempts are left out.

inline constexpr std::size_t log_message_size = 16 * kib;  ///< On a server, a longer one is cut.
/// Of the lines that a server keeps for reading. Past either, the oldest go.
inline constexpr std::size_t log_ring_lines = 50'000;
inline constexpr std::size_t log_ring_size = 16 * mib;
/// Of lines that wait for a server's standard error. Past it, new ones are left out.
inline constexpr std::size_t log_queue_size = 4 * mib;
/// How fast a server takes what one executor prints. Past either, its writes wait.
inline constexpr std::size_t printed_lines_per_second = 20'000;
inline constexpr std::size_t printed_bytes_per_second = 4 * mib;

/// A client keeps so much of a result, or of inputs that it can read only once, in memory.
inline constexpr std::uint64_t client_memory = 8 * mib;
inline constexpr std::size_t client_polls = 32;  ///< At once, for requests with a handler.
/// How long a server may say nothing to a client, beyond the time that it was asked to wait.
inline constexpr Duration server_silence = std::chrono::minutes{1};
inline constexpr Duration connect_time = std::chrono::seconds{10};

inline constexpr Duration duration = std::chrono::years{10};  ///< Of any that a user gives.
/// How long a call waits for another process to finish writing `.persist` objects.
inline constexpr Duration database_lock_time = std::chrono::minutes{5};
inline constexpr Duration compile_time = std::chrono::minutes{30};
inline constexpr Duration initialiser_time = std::chrono::minutes{5};
/// How long a zygote or a new executor may take to answer, before it counts as frozen.
inline constexpr Duration process_answer_time = std::chrono::seconds{30};
inline constexpr Duration backoff = std::chrono::seconds{30};  ///< Where doubling stops.
inline constexpr Duration lost_attempt_time = std::chrono::seconds{1};
/// In a cluster: a node that is cut off has noticed that, and killed its attempts, within this.
inline constexpr Duration time_to_stop = std::chrono::seconds{4};
/// How long a request that goes on working asks for no other checkpoint after a large one.
inline constexpr Duration rest_per_checkpoint_object = std::chrono::microseconds{100};
/// How long a bucket actor may hold a request's objects without consuming one of them.
inline constexpr Duration actor_hold_time = std::chrono::minutes{5};

}  // namespace sakia::impl::limits
