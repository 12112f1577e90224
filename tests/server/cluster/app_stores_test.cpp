// A node's stores, during and after an outage of PostgreSQL.
#include "server/cluster/app_stores.hpp"

#include "tests/buckets/postgres/support.hpp"

#include <future>

namespace sakia::impl::store_test {
namespace {

class AppStoresTest : public PostgresTest {
 protected:
  void begin_outage() {
    server.kill();
    EXPECT_THROW(stores.check({}, true), Outage);
    server.restart();
  }
  static bool passes(const std::function<void()>& call) {
    try {
      call();
      return true;
    } catch (const Outage&) {
      return false;
    }
  }

  AppStores stores{{server.connection_string(), {}, 2s}, "test"};
};

TEST_F(AppStoresTest, NoObjectIsLoadedFromAServerThatHasLostItsStandbys) {
  const DurableStore::Name name{"app", "bucket", "key"};
  writer()->write([&](Batch& batch) { batch.put({name, {}, "value"}); });
  const auto store = stores.open_patient_reader("app");
  const auto before = object_in(*store, name);
  ASSERT_TRUE(before);
  lose_standby();
  auto loading = std::async(std::launch::async, [&] { return object_in(*store, name); });
  std::ignore = await_waiting_commit();
  EXPECT_EQ(loading.wait_for(0s), std::future_status::timeout);
  configure("synchronous_standby_names", "");
  EXPECT_EQ(loading.get(), before);
}

TEST_F(AppStoresTest, OthersGoOnDuringTheFirstCallAfterAnOutage) {
  put_record(*writer(), "key", "value");
  begin_outage();
  const auto first = stores.open_reader("app");
  const auto other = stores.open_reader("other");
  EXPECT_TRUE(eventually([&] {
    return passes([&] {
      first->scan(records, everything, rising,
                  [&](auto, auto) { return !other->get(records, ""); });
    });
  }));
}

TEST_F(AppStoresTest, AnUnsafeServerIsRefusedAfterAnOutageToo) {
  configure("fsync", "off");
  begin_outage();
  EXPECT_THAT([&] { eventually([&] { return passes([&] { stores.check({}, true); }); }); },
              fails_with("fsync = off"));
}

}  // namespace
}  // namespace sakia::impl::store_test
