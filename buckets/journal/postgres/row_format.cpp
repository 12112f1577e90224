#include "buckets/journal/postgres/row_format.hpp"

#include <sakia/error.hpp>
#include "buckets/journal/postgres/query.hpp"

#include <cstring>
#include <utility>

namespace sakia::impl::postgres {
namespace {

void append_text(std::string& to, std::string_view text) {
  append_big_endian(to, static_cast<std::uint32_t>(text.size()));
  to += text;
}

std::string_view take_bytes(std::string_view& from, std::size_t size) {
  if (size > from.size()) throw Error{"an object in PostgreSQL is damaged; restore a backup"};
  return std::exchange(from, from.substr(size)).substr(0, size);
}

template <class Number>
Number take_number(std::string_view& from) {
  Number number{};
  std::memcpy(&number, take_bytes(from, sizeof number).data(), sizeof number);
  return boost::endian::big_to_native(number);
}

std::string_view take_text(std::string_view& from) {
  return take_bytes(from, take_number<std::uint32_t>(from));
}

}  // namespace

std::string row_key(DurableStore::Space space, std::string_view key) {
  std::string whole;
  whole.reserve(1 + key.size());
  whole += space == DurableStore::Space::records ? 'r' : 'p';
  whole += key;
  return whole;
}

DurableStore::Range row_range(DurableStore::Space space, const DurableStore::Range& range) {
  return {row_key(space, range.from), row_key(space, range.before)};
}

std::string row_key(const DurableStore::Name& name) {
  std::string key = "o";
  for (const std::string_view part : {name.app, name.bucket, name.key}) append_text(key, part);
  return key;
}

DurableStore::Name name_in(std::string_view row_key) {
  take_bytes(row_key, 1);
  return {take_text(row_key), take_text(row_key), take_text(row_key)};
}

DurableStore::Range all_objects() { return {"o", "p"}; }

DurableStore::Range objects_of(std::string_view app) {
  std::string from = "o";
  append_text(from, app);
  return {from, from + '\xff'};
}

std::string encode_details(const DurableStore::Details& details) {
  std::string bytes;
  append_text(bytes, details.group);
  bytes += static_cast<char>(details.event_time.has_value());
  append_big_endian(bytes, details.event_time.value_or(Time{}).time_since_epoch().count());
  return bytes;
}

DurableStore::Details take_details(std::string_view& value) {
  DurableStore::Details details{std::string{take_text(value)}};
  const bool has_time = take_bytes(value, 1)[0] != 0;
  const Time time{Duration{take_number<Duration::rep>(value)}};
  if (has_time) details.event_time = time;
  return details;
}

}  // namespace sakia::impl::postgres
