// The journal on PostgreSQL beside SQLite, both synced, and an object larger than any one value.
#include "bench/support.hpp"
#include "buckets/journal/journal.hpp"
#include "buckets/journal/postgres/postgres_database.hpp"
#include "cli/cluster/local/local_server.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"

#include <semaphore>

namespace {

using namespace sakia::impl;
using namespace std::chrono_literals;

/// Each accept is a new request's record, with a checkpoint and a parameter of 100 bytes.
double accepts_a_second(std::unique_ptr<DurableStore> store, std::ptrdiff_t in_flight) {
  const auto app = std::make_shared<AppSlot>(AppSlot{AppNumber{1}, "app"});
  std::counting_semaphore<> room{in_flight};
  Journal journal{std::move(store), 1h};
  RequestId id{random_origin(), 0};
  const double seconds = bench::seconds([&] {
    for (const auto end = uptime() + 2s; uptime() < end; ++id.serial) {
      room.acquire();
      const auto checkpoint = std::make_shared<Checkpoint>(Checkpoint{
          .request = id, .params = {{"text", std::string(100, 'x')}}, .calls = {{"entry"}}});
      const RequestHead head{{.id = id, .created_at = std::chrono::system_clock::now()},
                             app->number};
      journal.add({.app = app,
                   .requests = {{head, {.checkpoint = checkpoint}, std::make_shared<Blobs>()}},
                   .done = [&](const std::string&) { room.release(); }});
    }
    for (auto left = in_flight; left > 0; --left) room.acquire();
  });
  return static_cast<double>(id.serial) / seconds;
}

bool measure_large_object(const PostgresDatabase& database) {
  std::string bytes(1100 * limits::mib, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += 4093) bytes[at] = static_cast<char>(at >> 12);
  const double megabytes = static_cast<double>(bytes.size()) / 1e6;
  const DurableStore::Write object{{"app", "bucket", "key"}, {}, bytes};
  const auto store = database.open_writer("large", 1);
  const auto put = [&](DurableStore::Batch& batch) { batch.put(object); };
  bench::report("PostgreSQL: write an object of 1,100 MiB",
                megabytes / bench::seconds([&] { store->write(put); }), "MB/s");
  std::string copy(bytes.size(), '\0');
  const auto place = [&](std::uint64_t) { return std::span{copy}; };
  bench::report("PostgreSQL: read it",
                megabytes / bench::seconds([&] { store->get(object.name, place); }), "MB/s");
  store->write([](DurableStore::Batch& batch) { batch.erase_objects("app"); });
  return copy == bytes;
}

bool measure(const std::filesystem::path& folder) {
  const LocalServer server{LocalServer::Kind::postgres, folder / "postgres"};
  const PostgresDatabase database{{server.connection_string()}, "bench"};
  for (const std::ptrdiff_t in_flight : {1, 64, 1024}) {
    const std::string name = "accepts, " + std::to_string(in_flight) + " in flight";
    const double sqlite = accepts_a_second(open_sqlite_store(folder / name), in_flight);
    const double postgres = accepts_a_second(database.open_writer(name, 1), in_flight);
    bench::report("SQLite: " + name, sqlite, "/s");
    bench::report("PostgreSQL: " + name, postgres, "/s");
  }
  return measure_large_object(database);
}

}  // namespace

int main() {
  // Not in /tmp, which may be memory.
  const std::filesystem::path folder = SAKIA_SOURCE_DIR "/build/bench/stores-data";
  std::filesystem::remove_all(folder);
  const bool is_intact = measure(folder);
  std::filesystem::remove_all(folder);
  return is_intact ? 0 : 1;
}
