// Orders and their events, through deploys, crashes of actors and losses of power.
#include "tests/actors/decisions/simulated_server.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iterator>
#include <set>
#include <sstream>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// `take` fans out to `work`, which also feeds two cross-request triggers. `total` draws a token,
/// which reaches `charge` after a delay. `ship` needs that and an approval from outside.
std::shared_ptr<const Plan> shop(std::int64_t batch_size) {
  AppSpec spec{.name = "shop", .entry = "take"};
  spec.functions = {{.name = "take", .sends = {"parts"}},
                    {.name = "work", .sends = {"sums", "events", "stamps"}},
                    {.name = "total", .sends = {"bills"}},
                    {.name = "charge", .sends = {"gate"}, .side_effects = true},
                    {.name = "ship"},
                    {.name = "count"},
                    {.name = "window", .max_concurrency = 1}};
  spec.triggers = {
      {"parts", "immediate", "work"},
      {"sums", "dynamic_group", "total"},
      {"bills", "immediate", "charge"},
      {"gate", "by_set", "ship", {{"keys", std::vector<std::string>{"paid", "approved"}}}},
      {"events", "by_batch_size", "count", {{"size", batch_size}}},
      {"stamps", "by_time", "window", {{"window", 50ms}, {"event_time", true}}}};
  spec.buckets = {{"gate", true}};
  return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
}

class Simulation final : public SimulatedServer {
 public:
  explicit Simulation(unsigned seed) : SimulatedServer{seed, shop(7)} {}

  void step(bool is_calm) {
    const auto dice = random_() % 1000;
    if (dice < 300) return run_some_invocation();
    if (dice < 600) return exchange(pick());
    if (dice < 800) return disk.pending.empty() ? void() : disk.write_next();
    if (dice < 860) return void(now_ += dice < 810 ? 500ms : 5ms);
    if (dice < 940) return approve();
    if (is_calm) return;
    if (dice < 975) return order();
    if (dice < 985) return crash_actors(pick());
    return dice < 992 ? start() : deploy(shop(random_() % 2 == 0 ? 7 : 4));
  }

  std::map<RequestId, std::map<std::string, std::string>> charges;  ///< Tokens, by invocation.

 private:
  void order() {
    const RequestId id = new_request();
    submit({.request = id, .calls = {{"take", {object(to_string(id))}}}});
  }

  /// Over and over, as a webhook that gets no answer would.
  void approve() {
    if (disk.running.empty()) return;
    const auto& [id, request] =
        *std::next(disk.running.begin(), static_cast<int>(random_() % disk.running.size()));
    if (id.origin != 0) return;
    const Put put{id, bucket("gate"), {object("approved")}, "once"};
    tell(request.first, event::PutInto{std::make_shared<Put>(put), std::make_shared<PutResult>()});
  }

  Commit run(const Invocation& invocation) override {
    const std::string& name = names_->functions[invocation.function].spec.name;
    std::string keys;
    for (const ObjectPtr& input : invocation.inputs) keys += input->ref().key + " ";
    const std::string& key = invocation.inputs.at(0)->ref().key;
    const std::string text{invocation.inputs[0]->payload().bytes()};
    Commit commit;
    const auto send = [&](const char* to, auto made, Duration delay = {}) {
      commit.calls.emplace_back(Commit::Send{bucket(to), std::move(made), false, delay});
    };
    if (name == "take") {
      for (const char* part : {"a", "b", "c"}) send("parts", object(key + part));
    } else if (name == "work") {
      send("sums", object(key));
      send("events", object("e" + key));
      // In the order of the requests and of their parts, so that none may be late.
      const Time time{invocation.request->id.serial * 90ms + (key.back() - 'a') * 30ms};
      send("stamps", store->make_object({.key = "s" + key, .event_time = time}, {}));
    } else if (name == "total") {
      send("bills", object("", keys + std::to_string(random_())), 20ms);
    } else if (name == "charge") {
      auto& seen = charges[invocation.request->id];
      EXPECT_EQ(seen.emplace(std::to_string(invocation.serial), text).first->second, text);
      send("gate", object("paid", text));
    } else {
      commit.calls.emplace_back(Commit::Reply{object("", name == "ship" ? text : keys)});
    }
    return commit;
  }
};

/// Each accepted order was charged under one invocation, and the firings have each event once.
void expect_all_once(const Simulation& simulation) {
  std::multiset<std::string> expected;
  for (const RequestId id : simulation.accepted) {
    const auto& charges = simulation.charges.at(id);
    ASSERT_EQ(charges.size(), 1U);
    const std::string name = to_string(id);
    EXPECT_THAT(charges.begin()->second, testing::StartsWith(fmt::format("{0}a {0}b {0}c ", name)));
    EXPECT_EQ(simulation.disk.results.at(id), charges.begin()->second);
    for (const char* part : {"a", "b", "c"})
      expected.insert({"e" + name + part, "s" + name + part});
  }
  EXPECT_EQ(simulation.charges.size(), simulation.accepted.size());
  std::multiset<std::string> counted;
  for (const auto& [id, result] : simulation.disk.results) {
    std::istringstream words{id.origin == 0 ? "" : result};
    counted.insert(std::istream_iterator<std::string>{words}, {});
  }
  EXPECT_EQ(counted, expected);

  std::string in_order;
  for (const RequestId id : simulation.accepted)
    in_order += fmt::format("s{0}a s{0}b s{0}c ", to_string(id));
  std::string windows;
  for (const std::string& result : simulation.disk.firings) {
    if (result.starts_with('s')) windows += result;
  }
  EXPECT_EQ(windows, in_order);
}

TEST(Recovery, EveryAcceptedRequestAndEventCountsOnce) {
  int starts = 0;
  int crashes = 0;
  std::size_t accepted = 0;
  for (unsigned seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation{seed};
    for (int i = 0; i < 1500; ++i) simulation.step(false);
    for (int round = 0; round < 200 && !simulation.is_idle(); ++round) {
      simulation.flush();
      for (int i = 0; i < 500; ++i) simulation.step(true);
    }
    ASSERT_TRUE(simulation.is_idle());
    expect_all_once(simulation);
    starts += simulation.starts;
    crashes += simulation.crashes;
    accepted += simulation.accepted.size();
  }
  EXPECT_GT(starts, 150);
  EXPECT_GT(crashes, 150);
  EXPECT_GT(accepted, 750U);
}

}  // namespace
}  // namespace sakia::impl
