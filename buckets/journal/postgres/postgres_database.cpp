#include "buckets/journal/postgres/postgres_database.hpp"

#include "buckets/journal/encoding.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/postgres/pool.hpp"
#include "buckets/journal/postgres/schema.hpp"
#include "buckets/journal/postgres/writer.hpp"
#include "core/text.hpp"

#include <utility>

namespace sakia::impl {
namespace {

constexpr const char* select_stores =
    "SELECT app, epoch FROM sakia.partitions WHERE cluster = $1::text AND number = 0 ORDER BY app";
constexpr const char* select_store =
    "SELECT FROM sakia.partitions WHERE id = $1::int8 AND number = 0";
constexpr const char* select_partitions =
    "SELECT number FROM sakia.partitions WHERE id = $1::int8 AND number <> 0";
constexpr const char* call_close_partition = "SELECT sakia.close_partition($1::int8, $2::int8)";
constexpr const char* select_unfinished =
    "SELECT unfinished_command FROM sakia.clusters WHERE name = $1::text";
constexpr const char* put_unfinished = R"sql(
INSERT INTO sakia.clusters VALUES ($1::text, $2::text)
ON CONFLICT (name) DO UPDATE SET unfinished_command = excluded.unfinished_command)sql";

std::uint64_t number_of(PartitionId partition) {
  const auto number = static_cast<std::uint64_t>(partition);
  if (number != 0 && partition_of({number}) == partition) return number;
  throw UsageError{std::to_string(number) + " is not the number of a partition"};
}

/// Partitions are drawn at random, and one that came twice would overwrite requests.
bool has_requests(DurableStore& store, PartitionId partition) {
  const RequestId first{origin_in(partition, 0, false)};
  const RequestId last{origin_in(partition, shards_in_partition - 1, true), UINT64_MAX};
  bool has_any = false;
  store.scan(DurableStore::Space::records, {keys::request(first), keys::request(last)},
             DurableStore::Order::rising, [&](auto, auto) {
               has_any = true;
               return false;
             });
  return has_any;
}

}  // namespace

PostgresDatabase::PostgresDatabase(const PostgresSettings& settings, std::string cluster)
    : PostgresDatabase{std::make_shared<postgres::Pool>(settings), std::move(cluster)} {}

PostgresDatabase::PostgresDatabase(std::shared_ptr<postgres::ConnectionSource> source,
                                   std::string cluster)
    : source_{std::move(source)}, cluster_{std::move(cluster)} {}

std::unique_ptr<PostgresStore> PostgresDatabase::open_writer(const std::string& app,
                                                             std::uint64_t epoch) const {
  return std::make_unique<postgres::Writer>(source_,
                                            postgres::Writer::Identity{cluster_, app, 0, epoch});
}

std::unique_ptr<PostgresStore> PostgresDatabase::open_reader(const std::string& app) const {
  return std::make_unique<postgres::Reader>(source_, postgres::id_of(cluster_, app, 0));
}

std::unique_ptr<PostgresStore> PostgresDatabase::open_partition(const std::string& app,
                                                                AppNumber number,
                                                                PartitionId partition) const {
  auto writer = std::make_unique<postgres::Writer>(
      source_, postgres::Writer::Identity{cluster_, app, number_of(partition)});
  // A deletion that comes after this read finds the partition, and closes it.
  const auto record = writer->get(DurableStore::Space::records, keys::app(app));
  const bool is_deployed = record && unpack<StoredApp>(*record).number == number;
  if (is_deployed && !has_requests(*writer, partition)) return writer;
  close_partition(app, partition);
  throw Fenced{"cannot open a partition of " + quote(app) + " in " + name() + ": " +
               (is_deployed ? "its number has been used" : "the app has been deleted")};
}

void PostgresDatabase::close_partition(const std::string& app, PartitionId partition) const {
  const postgres::Query close{call_close_partition, postgres::id_of(cluster_, app, 0),
                              number_of(partition)};
  source_->use([&](postgres::Connection& connection) {
    connection.check_settings();
    connection.commit(close);
  });
}

std::set<PartitionId> PostgresDatabase::partitions(const std::string& app) const {
  const postgres::Rows rows =
      source_->run(postgres::Query{select_partitions, postgres::id_of(cluster_, app, 0)});
  std::set<PartitionId> all;
  for (std::size_t i = 0; i < rows.size(); ++i) all.insert(PartitionId{rows.number(i, 0)});
  return all;
}

void PostgresDatabase::confirm_primary() const { source_->confirm_primary(); }

std::vector<PostgresDatabase::Store> PostgresDatabase::stores() const {
  const postgres::Rows rows = source_->run(postgres::Query{select_stores, cluster_});
  std::vector<Store> all;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    all.push_back({std::string{rows.bytes(i, 0)}, rows.number(i, 1)});
  }
  return all;
}

bool PostgresDatabase::has_store(const std::string& app) const {
  return source_->run(postgres::Query{select_store, postgres::id_of(cluster_, app, 0)}).size() > 0;
}

PostgresDatabase PostgresDatabase::snapshot() const { return {source_->snapshot(), cluster_}; }

std::string PostgresDatabase::unfinished_command() const {
  const postgres::Rows rows = source_->run(postgres::Query{select_unfinished, cluster_});
  return std::string{rows.size() > 0 ? rows.bytes(0, 0) : ""};
}

void PostgresDatabase::set_unfinished_command(const std::string& command) const {
  source_->use([&](postgres::Connection& connection) {
    connection.commit(postgres::Query{put_unfinished, cluster_, command});
  });
}

const std::string& PostgresDatabase::name() const { return source_->name(); }

}  // namespace sakia::impl
