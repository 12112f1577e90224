#include "buckets/journal/postgres/snapshot.hpp"

#include "buckets/journal/postgres/settings.hpp"

#include <array>
#include <utility>

namespace sakia::impl::postgres {
namespace {

/// Its reader may wait for a slow client. As the first query, this also fixes the moment.
constexpr const char* allow_pauses =
    "SELECT set_config('idle_in_transaction_session_timeout', '10min', true)";

}  // namespace

Snapshot::Snapshot(std::unique_ptr<ConnectionSource> source)
    : source_{std::move(source)}, connection_{source_->use([](Connection& connection) {
        connection.run(std::array{Query{begin_reading}, Query{allow_pauses}});
      })} {
  // It gets no second try.
  connection_->set_silence(2 * connection_->silence());
}

Snapshot::Lease Snapshot::use(const std::function<void(Connection&)>& work) {
  try {
    work(*connection_);
  } catch (const Interrupted& error) {
    throw PostgresUnavailable{"cannot go on reading from " + name() + ": " + error.what()};
  }
  return {connection_.get(), [](Connection*) {}};
}

std::shared_ptr<ConnectionSource> Snapshot::snapshot() {
  throw UsageError{"a snapshot has no snapshots of its own"};
}

}  // namespace sakia::impl::postgres
