#include "server/cluster/app_stores.hpp"

#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/encoding.hpp"
#include "buckets/journal/keys.hpp"
#include "core/clock.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// A durable call waits no longer for PostgreSQL before it is refused.
constexpr Duration postgres_patience = 4s;
constexpr Duration time_between_tries = 100ms;

PostgresSettings with_less_patience(PostgresSettings settings) {
  settings.patience = std::min(settings.patience, postgres_patience);
  return settings;
}

/// With a commit, since a server that has lost its standbys still answers reads.
void await_answer(const PostgresDatabase& database) {
  try {
    database.confirm_primary();
  } catch (const PostgresUnsafe&) {  // That is an answer. The next call gets it too, and decides.
  }
}

}  // namespace

class AppStores::Store : public DurableStore {
 public:
  Store(AppStores& all, std::string app, std::unique_ptr<PostgresStore> store,
        std::function<void(const std::string&)> on_lost = nullptr)
      : all_{all}, app_{std::move(app)}, store_{std::move(store)}, on_lost_{std::move(on_lost)} {}
  ~Store() override { set_unsettled(false); }

  void write(const std::function<void(Batch&)>& fill) override {
    if (!loss_.empty()) throw Error{loss_};
    try {
      all_.reach([&] { settle_and_write(fill); });
    } catch (const Fenced& error) {
      lose(error);
    } catch (const OutOfStep& error) {
      lose(error);
    } catch (const Outage& error) {
      if (!is_unsettled_) throw;
      throw Outage{std::string{error.what()} + "; the last write may or may not be stored"};
    }
  }

  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    std::optional<Details> found;
    read([&] { found = store_->get(name, allocate); });
    return found;
  }

  std::optional<std::string> get(Space space, std::string_view key) override {
    std::optional<std::string> found;
    read([&] { found = store_->get(space, key); });
    return found;
  }

  std::vector<std::optional<std::string>> get_records(std::span<const std::string> keys) override {
    std::vector<std::optional<std::string>> found;
    read([&] { found = store_->get_records(keys); });
    return found;
  }

  void scan(Space space, const Range& range, Order order, const Visit& visit) override {
    read([&] { store_->scan(space, range, order, visit); });
  }

  /// The next read is to see all that has been acknowledged by then, on any node.
  void catch_up() { must_catch_up_ = true; }

 private:
  void read(const std::function<void()>& call) {
    if (!loss_.empty()) throw Error{loss_};
    try {
      all_.reach([&] {
        if (must_catch_up_) all_.database_.confirm_primary();
        must_catch_up_ = false;
        call();
      });
    } catch (const LostWrites& error) {
      lose(error);
    }
    const std::lock_guard lock{all_.mutex_};
    if (!all_.unsettled_.contains(app_)) return;
    throw Outage{all_.database_.name() + " has not confirmed the app's last write"};
  }

  void settle_and_write(const std::function<void(Batch&)>& fill) {
    try {
      if (is_unsettled_) {
        const bool is_stored = store_->settle();
        set_unsettled(false);
        if (is_stored) throw OutOfStep{"PostgreSQL has stored a write whose answer was lost"};
      }
      store_->write(fill);
    } catch (const WriterForgotten& error) {
      throw OutOfStep{error.what()};
    } catch (const OutcomeUnknown&) {
      set_unsettled(true);
      throw;
    }
  }

  void set_unsettled(bool is_unsettled) {
    if (std::exchange(is_unsettled_, is_unsettled) == is_unsettled) return;
    const std::lock_guard lock{all_.mutex_};
    if (is_unsettled) {
      all_.unsettled_[app_] = this;
    } else {
      std::erase_if(all_.unsettled_, [this](const auto& entry) { return entry.second == this; });
    }
  }

  [[noreturn]] void lose(const Error& cause) {
    on_lost_(loss_ = cause.what());
    throw Error{loss_};
  }

  AppStores& all_;
  const std::string app_;
  const std::unique_ptr<PostgresStore> store_;
  const std::function<void(const std::string&)> on_lost_;
  bool is_unsettled_ = false;
  bool must_catch_up_ = false;
  std::string loss_;
};

class AppStores::PatientReader final : public Store {
 public:
  PatientReader(AppStores& all, const std::string& app)
      : Store{all, app, all.database_.open_reader(app)}, stores_{all} {}

  using Store::get;
  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    std::optional<Details> found;
    catch_up();
    stores_.outwait([&] { found = Store::get(name, allocate); });
    return found;
  }

 private:
  AppStores& stores_;
};

AppStores::AppStores(PostgresSettings settings, const std::string& cluster)
    : cluster_{cluster}, database_{with_less_patience(std::move(settings)), cluster} {}

void AppStores::check(const std::vector<std::string>& deployed, bool is_strict) {
  std::set<std::string> stored;
  reach([&] {
    try {
      refuse_if_unfinished();
      for (auto& store : database_.stores()) stored.insert(std::move(store.app));
    } catch (const PostgresUnsafe& error) {
      if (is_strict) throw Error{error.what()};
      throw;
    }
  });
  for (const std::string& app : deployed) {
    if (!stored.contains(app)) throw_missing(app);
  }
}

RestoredRequests AppStores::read_restored() {
  const std::string name{cluster_records::store};
  Store notes{*this, name, database_.open_reader(name)};
  const auto base = notes.get(DurableStore::Space::records, cluster_records::epoch_base);
  if (!base) return {};
  epoch_base_ = keys::last_number(*base);
  return RestoredRequests::read(notes);
}

std::unique_ptr<DurableStore> AppStores::open_reader(const std::string& app) {
  auto store = std::make_unique<Store>(*this, app, database_.open_reader(app));
  store->catch_up();
  return store;
}

std::unique_ptr<DurableStore> AppStores::open_patient_reader(const std::string& app) {
  return std::make_unique<PatientReader>(*this, app);
}

std::unique_ptr<DurableStore> AppStores::open_writer(
    const std::string& app, std::uint64_t claim, std::function<void(const std::string&)> on_lost,
    bool is_deployed) {
  std::unique_ptr<PostgresStore> store;
  try {
    reach([&] {
      database_.confirm_primary();  // A former one may never have had the app.
      refuse_if_unfinished();
      if (is_deployed && !database_.has_store(app)) throw_missing(app);
      store = database_.open_writer(app, epoch_of(claim));
    });
  } catch (const LostWrites& error) {
    throw AppStopped{error.what()};
  }
  const std::lock_guard lock{mutex_};
  unsettled_.erase(app);
  return std::make_unique<Store>(*this, app, std::move(store), std::move(on_lost));
}

AppStores::OpenPartition AppStores::open_partition(
    const std::string& app, PartitionId partition,
    std::function<void(const std::string&)> on_lost) {
  const auto record = open_reader(app)->get(DurableStore::Space::records, keys::app(app));
  if (!record) throw Error{"it is not deployed"};
  const AppNumber number = unpack<StoredApp>(*record).number;
  std::unique_ptr<PostgresStore> store;
  reach([&] { store = database_.open_partition(app, number, partition); });
  return {number, std::make_unique<Store>(*this, app, std::move(store), std::move(on_lost))};
}

void AppStores::close_partition(const std::string& app, PartitionId partition) {
  reach([&] { database_.close_partition(app, partition); });
}

std::set<PartitionId> AppStores::partitions(const std::string& app) {
  std::set<PartitionId> open;
  reach([&] { open = database_.partitions(app); });
  return open;
}

bool AppStores::erase_remains(const std::string& app, std::uint64_t claim) {
  using enum DurableStore::Space;
  const auto store = open_writer(
      app, claim, [](const std::string&) {}, false);
  if (store->get(records, keys::app(app))) return false;
  store->write([&](DurableStore::Batch& batch) {
    const DurableStore::Range all{"", "\xff"};
    batch.erase(records, all);
    batch.erase(pieces, all);
    batch.erase_objects(app);
  });
  return true;
}

void AppStores::refuse_if_unfinished() const {
  const std::string command = database_.unfinished_command();
  if (command.empty()) return;
  throw AppStopped{database_.name() + " has only a part of the cluster's data, since `" +
                   one_line(command) + "` has not finished; run that again"};
}

void AppStores::throw_missing(const std::string& app) const {
  throw AppStopped{database_.name() + " does not have the app " + quote(app) +
                   ", which etcd lists as deployed. If the cluster's data is still in Redis, run " +
                   "`sakia cluster migrate --config FILE`. Otherwise give all nodes the same " +
                   "`postgres`, or restore a backup. To give the app up, delete the key " +
                   quote(cluster_ + "/apps/" + app) + " in etcd"};
}

void AppStores::outwait(const std::function<void()>& call) {
  for (;; std::this_thread::sleep_for(time_between_tries)) {
    try {
      return call();
    } catch (const Outage&) {
      if (is_stopping_) throw;
    }
  }
}

void AppStores::reach(const std::function<void()>& call) {
  const auto note = [this](std::string outage) {
    const std::lock_guard lock{mutex_};
    outage_ = std::move(outage);
    next_try_ = uptime() + time_between_tries;
  };
  bool is_trial = false;
  if (const std::lock_guard lock{mutex_}; !outage_.empty()) {
    if (uptime() < next_try_) throw Outage{outage_};
    next_try_ = Duration::max();
    is_trial = true;
  }
  try {
    // All others fail meanwhile, and the call itself may take minutes.
    if (is_trial) {
      await_answer(database_);
      note({});
    }
    call();
    note({});
  } catch (const PostgresUnavailable& error) {
    note(error.what());
    throw Outage{error.what()};
  } catch (const PostgresUnsafe& error) {
    note(error.what());
    throw Outage{error.what()};
  } catch (const OutcomeUnknown& error) {
    note(database_.name() + " does not confirm writes");
    throw Outage{error.what()};
  } catch (const std::exception&) {
    note({});
    throw;
  }
}

}  // namespace sakia::impl
