#include "buckets/journal/postgres/pool.hpp"

#include "buckets/journal/postgres/dial.hpp"
#include "buckets/journal/postgres/schema.hpp"
#include "buckets/journal/postgres/snapshot.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <libpq-fe.h>

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

namespace sakia::impl::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int oldest_server_version = 150000;
constexpr std::size_t most_abandoned = 64;

// A role's or a database's own defaults must not change what a commit means. Each statement has one
// right plan, by the primary key, and a plan made while a table was empty is kept as it grows.
constexpr const char* set_up_session = R"sql(
SELECT pg_catalog.set_config(name, value, false) FROM (VALUES
  ('search_path', 'pg_catalog'),
  ('synchronous_commit', 'on'),
  ('default_transaction_isolation', 'read committed'),
  ('client_min_messages', 'warning'),
  ('statement_timeout', '0'),
  ('lock_timeout', '0'),
  ('idle_session_timeout', '0'),
  ('idle_in_transaction_session_timeout', '1min'),
  ('tcp_keepalives_idle', '10'),
  ('tcp_keepalives_interval', '5'),
  ('tcp_keepalives_count', '3'),
  ('plan_cache_mode', 'force_generic_plan'),
  ('enable_seqscan', 'off'),
  ('enable_bitmapscan', 'off'),
  ('enable_sort', 'off'),
  ('enable_incremental_sort', 'on'),
  ('enable_indexscan', 'on'),
  ('enable_tidscan', 'on'),
  ('max_parallel_workers_per_gather', '0'),
  ('jit', 'off')) AS wanted (name, value))sql";

constexpr const char* select_start = "SELECT pg_postmaster_start_time()";
constexpr const char* select_timeline = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)";

constexpr const char* end_sessions = R"sql(
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND split_part(application_name, ' ', -1) = ANY ($1::text[]))sql";

}  // namespace

Pool::Lease Pool::use(const std::function<void(Connection&)>& work) {
  const Duration end = uptime() + settings_.patience;
  for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 200ms)) {
    try {
      Lease connection = lease(end);
      work(*connection);
      return connection;
    } catch (const Interrupted& error) {
      if (uptime() + 2 * pause >= end) {
        throw PostgresUnavailable{"cannot use " + name() + ": " + error.what() + " (tried for " +
                                  format_duration(settings_.patience) + ")"};
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

std::shared_ptr<ConnectionSource> Pool::snapshot() {
  return std::make_shared<Snapshot>(std::make_unique<Pool>(settings_));
}

Pool::Lease Pool::lease(Duration end) {
  const auto slot = std::make_shared<Slot>(take_slot(end));
  try {
    if (slot->connection && (slot->generation != generation_ || slot->connection->is_closed())) {
      const std::lock_guard lock{mutex_};
      discard(*slot);
    }
    if (!slot->connection) connect(*slot, silence_until(end));
  } catch (...) {
    if (const std::lock_guard lock{mutex_}; slot->connection) discard(*slot);
    give_back(std::move(*slot));
    throw;
  }
  slot->connection->set_silence(silence_until(end));
  return {slot->connection.get(), [this, slot](Connection*) { give_back(std::move(*slot)); }};
}

Duration Pool::silence_until(Duration end) const {
  return std::clamp(end - uptime(), settings_.patience / 4, settings_.patience / 2);
}

Pool::Slot Pool::take_slot(Duration end) {
  std::unique_lock lock{mutex_};
  if (!waiters_.empty() || lent_ >= settings_.most_connections) {
    const auto self = waiters_.emplace(waiters_.end());
    const bool has_turn = self->wait_for(lock, end - uptime(), [&] {
      return self == waiters_.begin() && lent_ < settings_.most_connections;
    });
    waiters_.erase(self);
    if (!waiters_.empty()) waiters_.front().notify_one();
    if (!has_turn) {
      throw Interrupted{"all " + counted(settings_.most_connections, "connection") + " are busy"};
    }
  }
  ++lent_;
  if (idle_.empty()) return {};
  Slot slot = std::move(idle_.back());
  idle_.pop_back();
  return slot;
}

void Pool::give_back(Slot slot) {
  const std::lock_guard lock{mutex_};
  if (slot.connection) {
    // Closing a connection rolls its transaction back, with no wait.
    const bool is_fit = !slot.connection->is_broken() && !slot.connection->is_in_transaction() &&
                        slot.generation == generation_;
    if (is_fit) {
      idle_.push_back(std::move(slot));
    } else {
      discard(slot);
    }
  }
  --lent_;
  if (!waiters_.empty()) waiters_.front().notify_one();
}

void Pool::discard(Slot& slot) {
  if (!std::exchange(slot.connection, nullptr)->is_broken()) return;
  if (abandoned_.size() == most_abandoned) abandoned_.erase(abandoned_.begin());
  abandoned_.push_back(slot.label);
  if (slot.generation != generation_) return;
  ++generation_;
  idle_.clear();
}

void Pool::connect(Slot& slot, Duration silence) {
  slot.label = std::to_string(random_origin());
  slot.generation = generation_;
  choose_primary(slot, dial(target_, slot.label, silence), silence);
  Connection& connection = *slot.connection;
  connection.run(Query{set_up_session});
  end_abandoned(connection);
  connection.check_settings();
  ensure_schema(connection, name());
}

void Pool::choose_primary(Slot& slot, std::vector<Handle> candidates, Duration silence) {
  const bool has_several_hosts = target_.hosts().size() > 1;
  // A host's addresses usually lead to one server.
  std::map<std::string, std::unique_ptr<Connection>> servers;
  for (Handle& handle : candidates) {
    if (const int version = PQserverVersion(handle.get()); version < oldest_server_version) {
      throw Error{"cannot use " + name() + ": it has version " + std::to_string(version / 10000) +
                  "; use PostgreSQL 15 or later"};
    }
    auto next = std::make_unique<Connection>(std::move(handle), name(), has_several_hosts, silence);
    const std::string started_at{next->run(Query{select_start}).bytes(0, 0)};
    servers.try_emplace(started_at, std::move(next));
  }
  std::string latest;
  std::string chosen;
  for (auto& [started_at, next] : servers) {
    // Each promotion starts a timeline with a higher number.
    const bool must_compare = has_several_hosts || servers.size() > 1;
    const std::string timeline{must_compare ? next->run(Query{select_timeline}).bytes(0, 0) : ""};
    if (slot.connection && timeline <= latest) continue;
    slot.connection = std::move(next);
    latest = timeline;
    chosen = started_at;
  }
  const std::lock_guard lock{mutex_};
  if (has_several_hosts && latest < timeline_) {
    throw Interrupted{
        "only a former primary takes writes; if it is meant to be the primary again, restart "
        "the nodes"};
  }
  if (!server_.empty() && chosen != server_) {
    slot.generation = ++generation_;
    idle_.clear();
  }
  timeline_ = latest;
  server_ = chosen;
}

void Pool::end_abandoned(Connection& connection) {
  std::unique_lock lock{mutex_};
  const std::vector<std::string> labels = abandoned_;
  lock.unlock();
  if (labels.empty()) return;
  Array names{Array::Of::text};
  for (const std::string& label : labels) names.add(label);
  connection.run(Query{end_sessions, std::move(names)});
  lock.lock();
  for (const std::string& label : labels) std::erase(abandoned_, label);
}

}  // namespace sakia::impl::postgres
