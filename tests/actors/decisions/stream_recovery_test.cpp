// A source's partitions feed windows, sessions and a window that feeds itself, and those feed
// further windows. Whatever fails or is deployed, the results must be those of a simple model.
#include "tests/actors/decisions/simulated_server.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// In milliseconds.
constexpr int slide_length = 40;
constexpr int slide_step = 20;
constexpr int session_gap = 25;
constexpr int carry_length = 50;
constexpr int sum_length = 70;
constexpr int top_length = 200;
constexpr int disorder = 30;
/// A group's total is carried through so many windows with no event.
constexpr int most_carries = 2;

/// `slide`, `session` and `carry` get the events. `sum` gets their results and some events, and
/// `top` gets its results.
std::shared_ptr<const Plan> stream_app(int more_lateness) {
  const auto keyed = [&](Settings settings) {
    settings.values.insert({{"event_time", true}, {"per_group", true}});
    settings.values["lateness"] = milliseconds{disorder + more_lateness};
    return settings;
  };
  AppSpec spec{.name = "stream", .entry = "ingest"};
  spec.functions = {{.name = "ingest", .sends = {"events", "totals", "sums"}},
                    {.name = "slide", .sends = {"sums"}},
                    {.name = "session", .sends = {"ended"}},
                    {.name = "relay", .sends = {"sums"}},
                    {.name = "carry", .sends = {"totals", "sums"}},
                    {.name = "sum", .sends = {"tops"}},
                    {.name = "top"}};
  spec.triggers = {
      {"events", "by_time", "slide",
       keyed({{"window", milliseconds{slide_length}}, {"slide", milliseconds{slide_step}}})},
      {"events", "by_session", "session", keyed({{"gap", milliseconds{session_gap}}})},
      {"ended", "immediate", "relay"},
      {"totals", "by_time", "carry", keyed({{"window", milliseconds{carry_length}}})},
      {"sums",
       "by_time",
       "sum",
       {{"window", milliseconds{sum_length}},
        {"event_time", true},
        {"lateness", milliseconds{disorder}}}},
      {"tops", "by_time", "top", {{"window", milliseconds{top_length}}, {"event_time", true}}}};
  Plan plan = make_plan(std::move(spec), TriggerRegistry{});
  plan.sources.push_back({.name = "in", .run = 0});
  return std::make_shared<const Plan>(std::move(plan));
}

struct StreamedEvent {
  int time = 0;
  std::string group;
};

/// What a firing replies. It sends the first three words on, as its key.
std::string result_line(std::string_view function, std::string_view group, int end,
                        const std::multiset<std::string>& keys) {
  return fmt::format("{} {} {} {}", function, group, end, fmt::join(keys, ","));
}

class StreamSimulation final : public SimulatedServer {
 public:
  explicit StreamSimulation(unsigned seed)
      : SimulatedServer{seed, stream_app(0), seed % 3 == 0 ? 4 : limits::active_firings} {
    announce();
  }

  void step(bool is_calm) {
    const auto dice = random_() % 1000;
    if (dice < 330) return run_some_invocation();
    if (dice < 660) return exchange(pick());
    if (dice < 920) return disk.pending.empty() ? void() : disk.write_next();
    if (dice < 950) return void(now_ += 50ms);
    if (is_calm) return;
    if (dice < 985) return read();
    if (dice < 990) return crash_actors(pick());
    dice < 995 ? start() : deploy(stream_app(static_cast<int>(random_() % 2) * 10));
    announce();
  }

  /// Each partition advances, or is released while another does.
  void pass_all_windows() {
    for (const auto& [partition, time] : partitions_) {
      const bool is_released = partition != "p" && random_() % 2 == 0;
      Checkpoint read{.request = new_request()};
      SourceRead source{"in", partition};
      if (is_released) {
        source = {.source = "in", .released = {partition}};
      } else {
        read.calls = {{"ingest", {object("")}}};
      }
      read.source = std::make_shared<const SourceRead>(source);
      submit(std::move(read));
    }
  }

  std::map<RequestId, std::vector<StreamedEvent>> events;

 private:
  void announce() {
    submit({.request = new_request(),
            .source = std::make_shared<const SourceRead>(SourceRead{"in", "", {"p", "q", "r"}})});
  }

  /// The partitions go at different speeds.
  void read() {
    auto& [partition, time] = *std::next(partitions_.begin(), static_cast<int>(random_() % 3));
    const RequestId id = new_request();
    for (auto left = 1 + random_() % 3; left > 0; --left) {
      time += static_cast<int>(random_() % (partition == "p" ? 60 : 25));
      events[id].push_back({time - static_cast<int>(random_() % (disorder + 1)),
                            std::string(1, static_cast<char>('a' + random_() % 3))});
    }
    submit({.request = id,
            .calls = {{"ingest", {object("")}}},
            .source = std::make_shared<const SourceRead>(SourceRead{"in", partition})});
  }

  void send(Commit& commit, const char* to, ObjectRef ref) {
    commit.calls.emplace_back(Commit::Send{bucket(to), store->make_object(std::move(ref), {})});
  }

  Commit ingest(RequestId id) {
    Commit commit;
    const auto found = events.find(id);
    for (const char* to : {"events", "totals", "sums"}) {
      if (found == events.end()) {
        send(commit, to, {.key = SAKIA_ADVANCE_KEY, .event_time = Time{1h}});
        continue;
      }
      for (const auto& [time, group] : found->second) {
        const bool is_left_out = to == std::string{"sums"} && group != "a";
        send(commit, to,
             {.key = is_left_out ? SAKIA_ADVANCE_KEY : std::to_string(time),
              .group = group,
              .event_time = Time{milliseconds{time}}});
      }
    }
    return commit;
  }

  void expect_alone_in_group(const Invocation& invocation) const {
    for (const auto& [number, version] : versions_) {
      for (const InvocationPtr& other : version.unfinished) {
        EXPECT_FALSE(other->function == invocation.function &&
                     other->inputs[0]->ref().group == invocation.inputs[0]->ref().group);
      }
    }
  }

  Commit run(const Invocation& invocation) override {
    const std::string& name = names_->functions[invocation.function].spec.name;
    if (name == "ingest") return ingest(invocation.request->id);
    Commit commit;
    if (name == "relay") {
      send(commit, "sums", {.key = invocation.inputs[0]->ref().key});
      return commit;
    }
    const bool is_keyed = name != "sum" && name != "top";
    if (is_keyed) expect_alone_in_group(invocation);
    const std::string group = is_keyed ? invocation.inputs[0]->ref().group : "-";
    const int end = std::stoi(invocation.request->params.back().second);
    std::multiset<std::string> keys;
    for (const ObjectPtr& input : invocation.inputs) keys.insert(input->ref().key);
    commit.calls.emplace_back(Commit::Reply{object("", result_line(name, group, end, keys))});
    if (name == "top") return commit;
    const char* to = name == "session" ? "ended" : "sums";
    send(commit, name == "sum" ? "tops" : to,
         {.key = fmt::format("{}/{}/{}", name, group, end), .group = group});
    if (name != "carry") return commit;
    // A carried object's key has one + for each window that it has been through alone.
    const std::string carried =
        keys.size() == 1 && keys.begin()->starts_with('+') ? *keys.begin() : "";
    if (carried.size() < most_carries) {
      send(commit, "totals",
           {.key = carried + "+", .group = group, .event_time = Time{milliseconds{end}}});
    }
    return commit;
  }

  std::map<std::string, int> partitions_{{"p", 100}, {"q", 100}, {"r", 100}};
};

/// Computes all results at once, from all events.
class StreamModel {
 public:
  explicit StreamModel(const StreamSimulation& simulation) {
    std::map<std::string, std::multiset<int>> groups;
    for (const RequestId id : simulation.accepted) {
      if (!simulation.events.contains(id)) continue;
      for (const auto& [time, group] : simulation.events.at(id)) groups[group].insert(time);
    }
    for (const auto& [group, times] : groups) {
      slide(group, times);
      sessions(group, times);
      carry(group, times);
    }
    for (const int time : groups["a"]) sums_[end_of(time, sum_length)].insert(std::to_string(time));
    Windows tops;
    for (const auto& [end, keys] : sums_) {
      results.insert(result_line("sum", "-", end, keys));
      tops[end_of(end - 1, top_length)].insert(fmt::format("sum/-/{}", end));
    }
    for (const auto& [end, keys] : tops) results.insert(result_line("top", "-", end, keys));
  }

  std::multiset<std::string> results;

 private:
  using Windows = std::map<int, std::multiset<std::string>>;  ///< By end.

  static int end_of(int time, int length) { return time / length * length + length; }

  void fire(const char* function, const std::string& group, const Windows& windows) {
    for (const auto& [end, keys] : windows) {
      results.insert(result_line(function, group, end, keys));
      sums_[end_of(end - 1, sum_length)].insert(fmt::format("{}/{}/{}", function, group, end));
    }
  }

  void slide(const std::string& group, const std::multiset<int>& times) {
    Windows windows;
    for (const int time : times) {
      for (int end = end_of(time, slide_step); end - slide_length <= time; end += slide_step) {
        windows[end].insert(std::to_string(time));
      }
    }
    fire("slide", group, windows);
  }

  void sessions(const std::string& group, const std::multiset<int>& times) {
    Windows windows;
    for (const int time : times) {
      std::multiset<std::string> keys;
      if (!windows.empty() && time < windows.rbegin()->first) {
        keys = windows.extract(windows.rbegin()->first).mapped();
      }
      keys.insert(std::to_string(time));
      windows[time + session_gap] = keys;
    }
    fire("session", group, windows);
  }

  void carry(const std::string& group, const std::multiset<int>& times) {
    Windows windows;
    for (const int time : times) windows[end_of(time, carry_length)].insert(std::to_string(time));
    for (auto& [end, keys] : windows) {
      const std::string carried =
          keys.size() == 1 && keys.begin()->starts_with('+') ? *keys.begin() : "";
      if (carried.size() < most_carries) windows[end + carry_length].insert(carried + "+");
    }
    fire("carry", group, windows);
  }

  Windows sums_;
};

void expect_model_results(const StreamSimulation& simulation) {
  const auto& firings = simulation.disk.firings;
  EXPECT_EQ(std::multiset(firings.begin(), firings.end()), StreamModel{simulation}.results);
  std::map<std::pair<std::string, std::string>, int> last_ends;
  for (const std::string& result : firings) {
    std::string function;
    std::string group;
    int end = 0;
    std::istringstream{result} >> function >> group >> end;
    if (group == "-") continue;
    EXPECT_LT(std::exchange(last_ends[{function, group}], end), end) << result;
  }
}

/// `finish` brings it to rest.
void simulate_streams(const std::function<void(StreamSimulation&)>& finish) {
  const char* seeds = std::getenv("SAKIA_STREAM_SEEDS");
  int faults = 0;
  std::size_t firings = 0;
  for (int seed = 1;
       seed <= (seeds != nullptr ? std::stoi(seeds) : 20) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    StreamSimulation simulation{static_cast<unsigned>(seed)};
    for (int i = 0; i < 2000; ++i) simulation.step(false);
    EXPECT_FALSE(simulation.disk.results.empty());
    finish(simulation);
    expect_model_results(simulation);
    faults += std::min(simulation.starts, simulation.crashes);
    firings += simulation.disk.firings.size();
  }
  EXPECT_GT(faults, 100);
  EXPECT_GT(firings, 2000U);
}

TEST(StreamRecovery, WatermarksAloneFireEveryWindowOnceAndInOrder) {
  simulate_streams([](StreamSimulation& simulation) {
    simulation.pass_all_windows();
    for (int round = 0; round < 200 && !simulation.is_idle(); ++round) {
      for (int i = 0; i < 500; ++i) simulation.step(true);
    }
    EXPECT_TRUE(simulation.is_idle());
  });
}

TEST(StreamRecovery, SoDoesADrain) {
  simulate_streams([](StreamSimulation& simulation) {
    for (int round = 0; round < 400 && !simulation.is_idle(); ++round) {
      simulation.flush();
      for (int i = 0; i < 500; ++i) simulation.step(true);
    }
    EXPECT_TRUE(simulation.is_idle());
  });
}

}  // namespace
}  // namespace sakia::impl
