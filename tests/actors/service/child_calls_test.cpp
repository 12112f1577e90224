#include "actors/requests/child_calls.hpp"

#include "core/scratch_folder.hpp"
#include "net/run_on.hpp"

#include <gtest/gtest.h>

#include <map>
#include <thread>
#include <vector>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Starts every child at once, but for those of the apps in `refusals`.
class FakeChildHost final : public ChildHost {
 public:
  void start(const ChildStart& start, Reply<RequestId> reply) override {
    ++tries[start.call.app];
    const auto refusal = refusals.find(start.call.app);
    if (refusal != refusals.end()) return reply(Refusal{refusal->second, "not now"});
    started.push_back(start.call.number);
    reply(RequestId{1, start.call.number});
  }
  void find(const ChildStart& /*start*/, Reply<RequestId> reply) override {
    reply(Refusal{Refusal::Kind::not_found, "it has not started"});
  }
  void find_caller(RequestId /*parent*/, Reply<RequestId> /*reply*/) override {}
  void result(const std::string& /*app*/, RequestId /*id*/, bool /*may_wait*/,
              Reply<RequestResult> /*reply*/) override {}
  void cancel(const std::string& /*app*/, RequestId /*id*/, Reply<Done> /*reply*/) override {}

  std::map<std::string, Refusal::Kind> refusals;
  std::map<std::string, std::size_t> tries;
  std::vector<std::uint64_t> started;  ///< By the numbers of their calls.
};

/// All calls are of one parent. What they change belongs to the loop.
class ChildCallsTest : public testing::Test {
 protected:
  using Numbers = std::vector<std::uint64_t>;

  ~ChildCallsTest() override {
    on_loop([this] { phase = ServicePhase::stopped; });
    strand.finish();
    strand.close();
  }

  void on_loop(std::function<void()> action) { run_on(node.loop(), std::move(action)); }
  void await(const std::function<bool()>& condition) {
    const Duration deadline = uptime() + 2min;
    for (bool holds = false; !holds; std::this_thread::sleep_for(1ms)) {
      ASSERT_LT(uptime(), deadline);
      on_loop([&] { holds = condition(); });
    }
  }

  /// As a coordinator has for an app that it has claimed, and is not sure of yet.
  AppStoragePtr claim() {
    const auto open = [this] { return open_sqlite_store(options.node.data_folder / "claimed"); };
    return std::make_shared<AppStorage>("family", new_partition("family"), open, open(), 1h, clock);
  }
  void call(std::uint64_t number, bool waits, bool is_at_edge = false) {
    const auto answer = [this](const event::ChildResult& result) {
      errors[result.number] = result.error;
    };
    calls.start({{.app = "billing", .number = number}, {parent, 1, waits}},
                {.app = "family", .answer = answer, .is_at_edge = is_at_edge});
  }
  void call_stored(const AppStoragePtr& storage, std::uint64_t number, const char* app) {
    calls.start_stored(storage, {{.app = app, .number = number}, {parent, 1}, "family"},
                       [this, number] { settled.push_back(number); });
  }

  const RequestId parent{7, 1};
  const ScratchFolder folder{"sakia-child-calls"};
  const ServiceOptions options{.node = {.data_folder = folder.path()}};
  const ServerClock clock;
  ServicePhase phase = ServicePhase::serving;
  SecretTable secrets{nullptr, {}};
  Node node{options.node};
  Strand strand{node.loop(), [](const std::string& cause) { ADD_FAILURE() << cause; }};
  ThreadPool pool{1};
  const ServiceContext context{options, nullptr, clock, phase, nullptr, secrets,
                               node,    strand,  pool,  pool,  pool};
  AppTable apps{context};
  LiveRequestTable requests{context, apps};
  FakeChildHost host;
  ChildCalls calls{context, apps, requests, host, 50ms};
  std::map<std::uint64_t, std::string> errors;  ///< The parent's answers.
  Numbers settled;
};

TEST_F(ChildCallsTest, AFormerCoordinatorStartsNoStoredCall) {
  const AppStoragePtr former = claim();
  on_loop([&] {
    former->sure_until = Duration::max();
    host.refusals["billing"] = Refusal::Kind::unavailable;
    call_stored(former, 1, "billing");
    call_stored(apps.find_storage("other"), 2, "billing");
    EXPECT_EQ(host.tries["billing"], 2U);
    former->is_closed = true;
    host.refusals.clear();
  });
  await([&] { return !settled.empty() && former.use_count() == 1; });
  on_loop([this] {
    EXPECT_EQ(host.started, Numbers{2});
    EXPECT_EQ(settled, Numbers{2});
  });
}

TEST_F(ChildCallsTest, AStoredCallWaitsUntilItsCoordinatorIsSure) {
  const AppStoragePtr storage = claim();
  on_loop([&] {
    call_stored(storage, 1, "billing");
    EXPECT_TRUE(host.tries.empty());
    storage->sure_until = Duration::max();
  });
  await([this] { return settled == Numbers{1}; });
}

TEST_F(ChildCallsTest, AStoredCallGoesOnIfItsAppComesBack) {
  const AppStoragePtr former = claim();
  const AppStoragePtr next = claim();
  on_loop([&] {
    call_stored(former, 1, "billing");
    former->is_closed = true;
    next->sure_until = Duration::max();
    call_stored(next, 1, "billing");
    call_stored(former, 1, "billing");
  });
  await([this] { return settled == Numbers{1}; });
}

TEST_F(ChildCallsTest, OnlyAnAwaitedChildGivesUpOnAFullApp) {
  on_loop([this] {
    host.refusals["billing"] = Refusal::Kind::overloaded;
    call(1, false);
    call(2, true);
  });
  await([this] { return errors.contains(2); });
  std::size_t tries = 0;
  on_loop([&] { tries = host.tries["billing"]; });
  await([&] { return host.tries["billing"] > tries || errors.contains(1); });
  on_loop([this] { host.refusals.clear(); });
  await([this] { return errors.contains(1); });
  on_loop([this] { EXPECT_EQ(errors, (decltype(errors){{1, ""}, {2, "not now"}})); });
}

TEST_F(ChildCallsTest, TheEdgeKeepsNoCallOfAParentThatHasEnded) {
  on_loop([this] {
    host.refusals["billing"] = Refusal::Kind::unavailable;
    call(1, false, true);
    calls.abandon(parent);
    call_stored(apps.find_storage("other"), 2, "billing");
    host.refusals.clear();
  });
  await([this] { return !settled.empty(); });
  on_loop([this] { EXPECT_EQ(host.started, Numbers{2}); });
}

TEST_F(ChildCallsTest, CallsOfAnAppThatIsAwayAreTriedOneAtATime) {
  constexpr std::size_t count = 1000;
  const AppStoragePtr storage = apps.find_storage("family");
  on_loop([&] {
    host.refusals["billing"] = Refusal::Kind::unavailable;
    for (std::uint64_t number = 1; number <= count; ++number) {
      call_stored(storage, number, "billing");
    }
    call_stored(storage, count + 1, "healthy");
    EXPECT_EQ(settled, Numbers{count + 1});
  });
  await([this] { return host.tries["billing"] >= count + 3; });
  on_loop([&] {
    EXPECT_LT(host.tries["billing"], 2 * count);
    host.refusals.clear();
  });
  await([this] { return settled.size() == count + 1; });
  on_loop([this] { EXPECT_EQ(host.started.size(), count + 1); });
}

TEST(ChildStartQueue, ACallThatIsAlwaysRefusedHoldsNoOtherUpAndIsTriedOnceInAPause) {
  ChildStartQueue<int> queue;
  const auto try_all = [&] {
    std::vector<int> tried;
    while (const auto call = queue.take(1)) {
      queue.begin_try();
      EXPECT_FALSE(queue.take(1));
      queue.end_try(*call == 0);
      if (tried.emplace_back(*call) == 0) queue.park(0);
    }
    return tried;
  };
  for (const int call : {0, 1, 2}) queue.add(call, false);
  EXPECT_EQ(try_all(), (std::vector{0, 1, 2}));
  EXPECT_EQ(queue.begin_pause(), first_child_pause);
  EXPECT_EQ(queue.begin_pause(), std::nullopt);
  queue.end_pause([](int /*call*/) { return false; });
  for (const int call : {3, 4}) queue.add(call, false);
  EXPECT_EQ(try_all(), (std::vector{0, 3, 4, 0}));
  EXPECT_EQ(queue.begin_pause(), 2 * first_child_pause);
}

}  // namespace
}  // namespace sakia::impl
