#include "actors/service/resumed_clock.hpp"

#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "core/log.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

bool has_open_work(JournalReader& reader, AppStore& scratch) {
  return std::ranges::any_of(reader.apps(), [&](const StoredApp& app) {
    if (!reader.running(app.number).empty()) return true;
    const Streams streams =
        reader.streams(app.number, [&](auto) -> AppStore& { return scratch; }).streams;
    return !streams.outbox_entries.empty() ||
           std::ranges::any_of(streams.triggers, [](const auto& entry) {
             return !entry.second.image.held.empty() || !entry.second.log.empty();
           });
  });
}

}  // namespace

ServerClock resume_clock(const std::filesystem::path& data_folder, AppStore& scratch) {
  JournalReader reader{[&] { return open_sqlite_store(data_folder); }};
  const auto stored = reader.connect()->get(DurableStore::Space::records, keys::clock);
  if (!stored) return ServerClock{};
  const ClockReading now = ClockReading::now();
  ServerClock clock{ClockAnchor::decode(*stored), now};
  const Duration lag = clock.lag(now);
  if (lag == Duration{}) return clock;
  std::string why_not = "requests, batches or windows are open";
  try {
    if (!has_open_work(reader, scratch)) {
      clock.catch_up(now);
      return clock;
    }
  } catch (const Error& error) {
    why_not = error.what();
  }
  log(LogLevel::info, "the system clock has been set by " + format_duration(lag) +
                          ", and the server keeps its own time for now: " + why_not);
  return clock;
}

}  // namespace sakia::impl
