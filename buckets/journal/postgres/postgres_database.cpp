#include "buckets/journal/postgres/postgres_database.hpp"

#include "buckets/journal/postgres/pool.hpp"
#include "buckets/journal/postgres/schema.hpp"
#include "buckets/journal/postgres/writer.hpp"

#include <utility>

namespace sakia::impl {
namespace {

constexpr const char* select_partitions =
    "SELECT app, number, epoch FROM sakia.partitions WHERE cluster = $1::text ORDER BY app, number";
constexpr const char* select_partition = "SELECT FROM sakia.partitions WHERE id = $1::int8";
constexpr const char* select_unfinished =
    "SELECT unfinished_command FROM sakia.clusters WHERE name = $1::text";
constexpr const char* put_unfinished = R"sql(
INSERT INTO sakia.clusters VALUES ($1::text, $2::text)
ON CONFLICT (name) DO UPDATE SET unfinished_command = excluded.unfinished_command)sql";

}  // namespace

PostgresDatabase::PostgresDatabase(const PostgresSettings& settings, std::string cluster)
    : PostgresDatabase{std::make_shared<postgres::Pool>(settings), std::move(cluster)} {}

PostgresDatabase::PostgresDatabase(std::shared_ptr<postgres::ConnectionSource> source,
                                   std::string cluster)
    : source_{std::move(source)}, cluster_{std::move(cluster)} {}

std::unique_ptr<PostgresStore> PostgresDatabase::open_writer(const std::string& app,
                                                             std::uint64_t epoch,
                                                             std::uint32_t partition) const {
  return std::make_unique<postgres::Writer>(
      source_, postgres::Writer::Identity{cluster_, app, partition, epoch});
}

std::unique_ptr<PostgresStore> PostgresDatabase::open_reader(const std::string& app,
                                                             std::uint32_t partition) const {
  return std::make_unique<postgres::Reader>(source_, postgres::id_of(cluster_, app, partition));
}

void PostgresDatabase::confirm_primary() const { source_->confirm_primary(); }

std::vector<PostgresDatabase::Partition> PostgresDatabase::partitions() const {
  const postgres::Rows rows = source_->run(postgres::Query{select_partitions, cluster_});
  std::vector<Partition> all;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    all.push_back({std::string{rows.bytes(i, 0)}, static_cast<std::uint32_t>(rows.number(i, 1)),
                   rows.number(i, 2)});
  }
  return all;
}

bool PostgresDatabase::has_partition(const std::string& app, std::uint32_t partition) const {
  const postgres::Query query{select_partition, postgres::id_of(cluster_, app, partition)};
  return source_->run(query).size() > 0;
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
