#include "buckets/journal/keys.hpp"

#include <endian.h>

namespace sakia::impl::keys {
namespace {

constexpr std::size_t number_size = sizeof(std::uint64_t);
constexpr std::size_t shelf_size = 2 + number_size;
constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;

template <class... Numbers>
std::string joined(std::string_view prefix, Numbers... numbers) {
  std::string key;
  key.reserve(prefix.size() + sizeof...(numbers) * number_size);
  key += prefix;
  for (const std::uint64_t big : {htobe64(static_cast<std::uint64_t>(numbers))...}) {
    key.append(reinterpret_cast<const char*>(&big), number_size);
  }
  return key;
}

/// Missing bytes count as zeros.
std::uint64_t number_at(std::string_view key, std::size_t offset) {
  std::uint64_t big = 0;
  if (offset < key.size()) key.copy(reinterpret_cast<char*>(&big), number_size, offset);
  return be64toh(big);
}

}  // namespace

std::string with(std::string_view prefix, std::uint64_t number) { return joined(prefix, number); }

std::uint64_t last_number(std::string_view key) { return number_at(key, key.size() - number_size); }

DurableStore::Range under(std::string_view prefix) {
  std::string before{prefix.substr(0, prefix.find_last_not_of('\xff') + 1)};
  before.back() = static_cast<char>(static_cast<unsigned char>(before.back()) + 1);
  return {std::string{prefix}, std::move(before)};
}

std::uint64_t from_time(Time time) {
  return static_cast<std::uint64_t>(time.time_since_epoch().count()) ^ sign_bit;
}

Time to_time(std::uint64_t number) {
  return Time{Duration{static_cast<std::int64_t>(number ^ sign_bit)}};
}

std::string app(std::string_view name) { return std::string{apps}.append(name); }

std::string deleted_app(AppNumber app) { return joined(deleted_apps, app); }

std::string request(RequestId id) { return joined("r", id.origin, id.serial); }

std::string request_deltas(RequestId id) { return request(id) + '\0'; }

std::string late_attempt(RequestId id, std::uint64_t number) { return joined(request(id), number); }

std::string idempotency(AppNumber app, std::string_view key) {
  return joined("k", app).append(key);
}

std::string kept(AppNumber app) { return joined("l", app); }

std::string kept(AppNumber app, RequestId request) {
  return joined(kept(app), request.origin, request.serial);
}

std::string schedules(AppNumber app) { return joined("w", app); }

std::string schedule(AppNumber app, std::string_view key) { return schedules(app).append(key); }

std::string source_positions(AppNumber app) { return joined("u", app); }

std::string source_position(AppNumber app, const StoredPosition& position) {
  return joined(source_positions(app), position.source.size()) + position.source +
         position.partition;
}

std::string gates(AppNumber app) { return joined("g", app); }

std::string gate(AppNumber app, std::string_view function) { return gates(app).append(function); }

std::string detached_calls_of(RequestId parent) {
  return joined(detached_calls, parent.origin, parent.serial);
}

std::string detached_call(const DetachedCall& call) {
  return joined(detached_calls_of(call.parent.request), call.call.number);
}

RequestId parent_of_detached_call(std::string_view key) {
  const std::size_t start = detached_calls.size();
  return {number_at(key, start), number_at(key, start + number_size)};
}

std::string streams(AppNumber app) { return joined("s", app); }

std::string stream(AppNumber app, std::string_view trigger) {
  return joined(streams(app), trigger.size()).append(trigger);
}

std::string outbox_entries(AppNumber app) { return joined("p", app); }

std::string outbox_entry(AppNumber app, const OutboxEntryId& id) {
  return joined(outbox_entries(app), from_time(id.at), id.origin, id.serial);
}

OutboxEntryId outbox_entry_of(std::string_view key) {
  return {to_time(number_at(key, 1 + number_size)), number_at(key, 1 + 2 * number_size),
          last_number(key)};
}

std::string sinks(AppNumber app) { return joined("q", app); }

std::string sink_row(AppNumber app, std::string_view sink, std::uint64_t number) {
  return joined(joined(sinks(app), sink.size()).append(sink), number);
}

std::string position(const RequestSummary& request) {
  return joined({}, from_time(request.created_at), request.id.origin, request.id.serial);
}

std::string shelf(AppNumber app, RequestState state) {
  return joined(index, app) + static_cast<char>(state);
}

IndexEntry::IndexEntry(std::string_view key)
    : app{number_at(key, 1)},
      state{static_cast<std::uint8_t>(key.at(shelf_size - 1))},
      created_at{to_time(number_at(key, shelf_size))},
      request{number_at(key, shelf_size + number_size), last_number(key)} {}

}  // namespace sakia::impl::keys
