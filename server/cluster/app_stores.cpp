#include "server/cluster/app_stores.hpp"

#include "buckets/journal/keys.hpp"
#include "core/clock.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// A durable call waits no longer for Redis before it is refused.
constexpr Duration redis_patience = 4s;
constexpr Duration time_between_tries = 100ms;

RedisSettings with_less_patience(RedisSettings settings) {
  settings.patience = std::min(settings.patience, redis_patience);
  return settings;
}

}  // namespace

class AppStores::Store : public DurableStore {
 public:
  Store(AppStores& all, std::unique_ptr<RedisStore> redis,
        std::function<void(const std::string&)> on_lost)
      : all_{all}, redis_{std::move(redis)}, on_lost_{std::move(on_lost)} {}

  void write(const std::function<void(Batch&)>& fill) override {
    if (!loss_.empty()) throw Error{loss_};
    try {
      all_.reach([&] { settle_and_write(fill); });
    } catch (const Fenced& error) {
      lose(error);
    } catch (const OutOfStep& error) {
      lose(error);
    } catch (const Outage&) {
      if (!is_unsettled_) throw;
      throw Outage{"Redis does not answer, so the last write may or may not be stored"};
    }
  }

  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    std::optional<Details> found;
    all_.reach([&] { found = redis_->get(name, allocate); });
    return found;
  }

  std::optional<std::string> get(Space space, std::string_view key) override {
    std::optional<std::string> found;
    all_.reach([&] { found = redis_->get(space, key); });
    return found;
  }

  void scan(Space space, const Range& range, Order order, const Visit& visit) override {
    all_.reach([&] { redis_->scan(space, range, order, visit); });
  }

 private:
  void settle_and_write(const std::function<void(Batch&)>& fill) {
    try {
      if (is_unsettled_ && redis_->settle()) {
        throw OutOfStep{"Redis has stored a write whose answer was lost"};
      }
      is_unsettled_ = false;
      redis_->write(fill);
    } catch (const WriterForgotten& error) {
      throw OutOfStep{error.what()};
    } catch (const OutcomeUnknown&) {
      is_unsettled_ = true;
      throw;
    }
  }

  [[noreturn]] void lose(const Error& cause) {
    on_lost_(loss_ = cause.what());
    throw Error{loss_};
  }

  AppStores& all_;
  const std::unique_ptr<RedisStore> redis_;
  const std::function<void(const std::string&)> on_lost_;
  bool is_unsettled_ = false;
  std::string loss_;
};

class AppStores::PatientReader final : public Store {
 public:
  PatientReader(AppStores& all, std::unique_ptr<RedisStore> redis)
      : Store{all, std::move(redis), nullptr}, stores_{all} {}

  using Store::get;
  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    std::optional<Details> found;
    stores_.outwait([&] { found = Store::get(name, allocate); });
    return found;
  }

 private:
  AppStores& stores_;
};

AppStores::AppStores(RedisSettings settings, const std::string& cluster)
    : settings_{with_less_patience(std::move(settings))}, prefix_{cluster + ":apps:"} {}

void AppStores::check() { open_reader(""); }

bool AppStores::has_app(const std::string& app) {
  return open_reader(app)->get(DurableStore::Space::records, keys::app(app)).has_value();
}

std::unique_ptr<DurableStore> AppStores::open_reader(const std::string& app) {
  std::unique_ptr<RedisStore> redis;
  reach([&] { redis = open_redis_reader(settings_, prefix_ + app); });
  return std::make_unique<Store>(*this, std::move(redis), nullptr);
}

std::unique_ptr<DurableStore> AppStores::open_patient_reader(const std::string& app) {
  std::unique_ptr<RedisStore> redis;
  outwait([&] { reach([&] { redis = open_redis_reader(settings_, prefix_ + app); }); });
  return std::make_unique<PatientReader>(*this, std::move(redis));
}

std::unique_ptr<DurableStore> AppStores::open_writer(
    const std::string& app, std::uint64_t epoch, std::function<void(const std::string&)> on_lost) {
  std::unique_ptr<RedisStore> redis;
  reach([&] { redis = open_redis_writer(settings_, prefix_ + app, epoch); });
  return std::make_unique<Store>(*this, std::move(redis), std::move(on_lost));
}

bool AppStores::erase_remains(const std::string& app, std::uint64_t epoch) {
  using enum DurableStore::Space;
  const auto store = open_writer(app, epoch, [](const std::string&) {});
  if (store->get(records, keys::app(app))) return false;
  store->write([&](DurableStore::Batch& batch) {
    const DurableStore::Range all{"", "\xff"};
    batch.erase(records, all);
    batch.erase(pieces, all);
    batch.erase_objects(app);
  });
  return true;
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
  if (const std::lock_guard lock{mutex_}; !outage_.empty()) {
    if (uptime() < next_try_) throw Outage{outage_};
    next_try_ = Duration::max();
  }
  try {
    call();
    note({});
  } catch (const RedisUnavailable& error) {
    note(error.what());
    throw Outage{error.what()};
  } catch (const OutcomeUnknown& error) {
    note("Redis at " + settings_.address + " does not answer");
    throw Outage{error.what()};
  } catch (const std::exception&) {
    note({});
    throw;
  }
}

}  // namespace sakia::impl
