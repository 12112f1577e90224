// The keys of the durable store. Numbers are big-endian, so that keys sort as they do.
// Those that start with "c" are collections': see buckets/collections/stored_rows.cpp. Those with
// "x" are secrets: see buckets/stored_secrets.hpp.
#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/stored.hpp"

#include <string>
#include <string_view>

namespace sakia::impl::keys {

inline constexpr std::string_view apps = "a";
inline constexpr std::string_view deleted_apps = "d";
inline constexpr std::string_view index = "i";
inline constexpr std::string_view detached_calls = "o";
inline constexpr std::string_view clock = "t";
/// A version's row follows with its number.
inline constexpr std::string_view files = "v";

/// `prefix` and eight bytes.
std::string with(std::string_view prefix, std::uint64_t number);
/// The number in the last eight bytes.
std::uint64_t last_number(std::string_view key);
/// All keys that start with `prefix`.
DurableStore::Range under(std::string_view prefix);

std::uint64_t from_time(Time time);
Time to_time(std::uint64_t number);

std::string app(std::string_view name);
std::string deleted_app(AppNumber app);
std::string request(RequestId id);
/// The deltas of a running request follow with a number each. They sort before its late attempts.
std::string request_deltas(RequestId id);
/// For one that ended after the request's record was written.
std::string late_attempt(RequestId id, std::uint64_t number);
std::string idempotency(AppNumber app, std::string_view key);
/// The requests that are kept for their late objects. Each value is a size.
std::string kept(AppNumber app);
std::string kept(AppNumber app, RequestId request);
/// Each value is the time up to which the schedule has ticked.
std::string schedules(AppNumber app);
std::string schedule(AppNumber app, std::string_view key);
/// Each value is a `StoredPosition`.
std::string source_positions(AppNumber app);
std::string source_position(AppNumber app, const StoredPosition& position);
/// Each value is a time: see `GateTime`.
std::string gates(AppNumber app);
std::string gate(AppNumber app, std::string_view function);
std::string detached_calls_of(RequestId parent);
std::string detached_call(const DetachedCall& call);
RequestId parent_of_detached_call(std::string_view key);
std::string streams(AppNumber app);
/// Its rows follow with a number each.
std::string stream(AppNumber app, std::string_view trigger);
std::string outbox_entries(AppNumber app);
std::string outbox_entry(AppNumber app, const OutboxEntryId& id);
OutboxEntryId outbox_entry_of(std::string_view key);
std::string sinks(AppNumber app);
/// A row of objects has the number after its last. The sink's position has the number 0.
std::string sink_row(AppNumber app, std::string_view sink, std::uint64_t number);

/// Sorts requests by their age, in 24 bytes.
std::string position(const RequestSummary& request);
/// The requests of an app in one state follow with their positions.
std::string shelf(AppNumber app, RequestState state);

struct IndexEntry {
  explicit IndexEntry(std::string_view key);

  AppNumber app;
  RequestState state;
  Time created_at;
  RequestId request;
};

}  // namespace sakia::impl::keys
