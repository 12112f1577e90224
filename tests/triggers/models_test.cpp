// Holds each trigger against a simple model, over random events, with saves at random points.
#include <sakia/testing/trigger.hpp>
#include "triggers/label_queues.hpp"
#include "triggers/registry.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace sakia {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using testing::TriggerRunner;

using Ids = std::vector<std::uint64_t>;
using Firings = std::vector<Ids>;

/// Runs `property` on the same 300 random cases each time, unless RC_PARAMS asks for others.
void holds(void (*property)()) {
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  EXPECT_TRUE(rc::check([property] { property(); }));
}

/// From `least` to `most`, with both.
int pick(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

/// Few, so that they repeat. The last sorts last only if bytes are unsigned.
std::string some_name() { return std::vector<std::string>{"", "a", "b", "\xff"}[pick(0, 3)]; }

void maybe_restore(TriggerRunner& runner) {
  if (pick(0, 3) == 3) runner.save_and_restore();
}

ObjectRef send_some(TriggerRunner& runner) {
  maybe_restore(runner);
  ObjectRef object{.key = some_name(), .group = some_name()};
  object.id = runner.send(object);
  return object;
}

std::uint64_t number(const ObjectRef& object) { return static_cast<std::uint64_t>(object.id); }

Ids ids(const std::vector<ObjectRef>& objects) {
  Ids all;
  for (const ObjectRef& object : objects) all.push_back(number(object));
  return all;
}

Firings fired(const TriggerRunner& runner) {
  Firings all;
  for (const auto& firing : runner.actions().firings) all.push_back(ids(firing.objects));
  return all;
}

Ids by_key(std::vector<ObjectRef> objects) {
  const auto bytes = [](const ObjectRef& object) {
    return std::vector<unsigned char>{object.key.begin(), object.key.end()};
  };
  std::ranges::sort(objects, {}, &ObjectRef::id);
  std::ranges::stable_sort(objects, {}, bytes);
  return ids(objects);
}

TEST(Model, ImmediateAndByName) {
  holds([] {
    const bool named = pick(0, 1) == 1;
    const std::string key = some_name();
    auto runner = named ? TriggerRunner{"by_name", {{"key", key}}} : TriggerRunner{"immediate"};
    Firings model;
    for (int left = pick(0, 20); left > 0; --left) {
      const ObjectRef object = send_some(runner);
      if (!named || object.key == key) model.push_back({number(object)});
      RC_ASSERT(fired(runner) == model);
      RC_ASSERT(runner.held() == 0U);
    }
  });
}

TEST(Model, BySet) {
  holds([] {
    std::vector<std::string> keys{"b", "", "a"};
    keys.resize(pick(1, 3));
    TriggerRunner runner{"by_set", {{"keys", keys}}};
    std::map<std::string, std::deque<std::uint64_t>> queues;
    Firings model;
    for (int left = pick(0, 40); left > 0; --left) {
      const ObjectRef object = send_some(runner);
      queues[object.key].push_back(number(object));
      if (std::ranges::none_of(keys, [&](const auto& key) { return queues[key].empty(); })) {
        model.emplace_back();
        for (const std::string& key : keys) {
          model.back().push_back(queues[key].front());
          queues[key].pop_front();
        }
      }
      RC_ASSERT(fired(runner) == model);
      std::size_t held = 0;
      for (const std::string& key : keys) held += queues[key].size();
      RC_ASSERT(runner.held() == held);
      for (const std::string& key : keys) {
        const bool named = runner.waiting_for().find('"' + key + '"') != std::string::npos;
        RC_ASSERT(named == (held > 0 && queues[key].empty()));
      }
    }
  });
}

TEST(Model, Redundant) {
  holds([] {
    const int k = pick(1, 4);
    const int n = pick(k, 6);
    TriggerRunner runner{"redundant", {{"k", k}, {"n", n}}};
    Ids first;
    int failures = 0;
    for (int left = pick(0, 10); left > 0; --left) {
      if (pick(0, 2) == 2) {
        maybe_restore(runner);
        const bool borne = runner.source_failed({});
        ++failures;
        RC_ASSERT(borne == (failures <= n - k));
      } else if (const ObjectRef object = send_some(runner); std::ssize(first) < k) {
        first.push_back(number(object));
      }
      const bool full = std::ssize(first) == k;
      RC_ASSERT(fired(runner) == (full ? Firings{first} : Firings{}));
      RC_ASSERT(runner.actions().finished == full);
      RC_ASSERT(runner.waiting_for().empty() == full);
      RC_ASSERT(runner.held() == (full ? 0 : first.size()));
    }
  });
}

/// Starts from nothing each time: each expectation in turn takes the oldest objects that match.
/// Gives each one's inputs, if it has them all.
std::vector<std::optional<Ids>> serve(const std::vector<Expectation>& expectations,
                                      std::vector<ObjectRef> objects) {
  std::vector<std::optional<Ids>> served;
  for (const Expectation& wish : expectations) {
    std::vector<ObjectRef> taken;
    for (std::size_t i = 0; i < wish.count; ++i) {
      const auto oldest = std::ranges::find_if(objects, [&](const ObjectRef& object) {
        return (!wish.group || object.group == wish.group) &&
               (wish.keys.empty() || object.key == wish.keys[i]);
      });
      if (oldest == objects.end()) continue;
      taken.push_back(*oldest);
      objects.erase(oldest);
    }
    served.push_back(taken.size() == wish.count ? std::optional{by_key(taken)} : std::nullopt);
  }
  return served;
}

Expectation some_expectation() {
  Expectation wish{.count = static_cast<std::size_t>(pick(0, 4))};
  if (pick(0, 1) == 1) std::generate_n(std::back_inserter(wish.keys), wish.count, some_name);
  if (pick(0, 1) == 1) wish.group = some_name();
  return wish;
}

TEST(Model, DynamicJoin) {
  holds([] {
    TriggerRunner runner{"dynamic_join"};
    std::vector<Expectation> expectations;
    std::vector<ObjectRef> objects;
    std::vector<std::optional<Ids>> before;
    Firings model;
    std::size_t consumed = 0;
    for (int left = pick(0, 50); left > 0; --left) {
      if (pick(0, 4) == 4) {
        maybe_restore(runner);
        runner.expect(expectations.emplace_back(some_expectation()));
      } else {
        objects.push_back(send_some(runner));
      }
      const auto served = serve(expectations, objects);
      before.resize(served.size());
      for (std::size_t i = 0; i < served.size(); ++i) {
        if (served[i] && !before[i]) consumed += model.emplace_back(*served[i]).size();
      }
      before = served;
      RC_ASSERT(fired(runner) == model);
      RC_ASSERT(runner.held() == objects.size() - consumed);
      const bool done = consumed == objects.size() && model.size() == expectations.size();
      RC_ASSERT(runner.waiting_for().empty() == done);
    }
  });
}

TEST(Model, LabelQueues) {
  holds([] {
    impl::LabelQueues<int> queues;
    std::map<std::string, std::deque<std::pair<int, impl::QueuePlace>>> model;
    const int labels = pick(1, 40);
    for (int item = 0; item < 150; ++item) {
      auto& [key, queue] = *model.try_emplace(std::to_string(pick(1, labels))).first;
      if (queue.empty() || pick(0, 2) == 2) {
        queue.emplace_back(item, queues.push({.key = key}, item));
      } else {
        const auto gone = queue.begin() + pick(0, static_cast<int>(queue.size()) - 1);
        queues.erase(gone->second);
        queue.erase(gone);
      }
    }
    for (const auto& [key, queue] : model) {
      RC_ASSERT(!queues.oldest({.group = key}));
      for (const auto& [item, place] : queue) {
        RC_ASSERT(queues.oldest({.key = key}).value() == place);
        RC_ASSERT(queues[place] == item);
        queues.erase(place);
      }
      RC_ASSERT(!queues.oldest({.key = key}));
    }
  });
}

TEST(Model, DynamicGroup) {
  holds([] {
    TriggerRunner runner{"dynamic_group"};
    Firings model;
    for (int rounds = pick(1, 3); rounds > 0; --rounds) {
      std::map<std::string, std::vector<ObjectRef>> groups;
      for (int left = pick(0, 20); left > 0; --left) {
        const ObjectRef object = send_some(runner);
        groups[object.group].push_back(object);
      }
      RC_ASSERT(fired(runner) == model);
      maybe_restore(runner);
      runner.close();
      for (const auto& [group, objects] : groups) model.push_back(by_key(objects));
      RC_ASSERT(fired(runner) == model);
      RC_ASSERT(runner.held() == 0U);
      RC_ASSERT(runner.waiting_for().empty());
    }
  });
}

TEST(Model, LongKeysSortAsBytes) {
  holds([] {
    TriggerRunner runner{"dynamic_group"};
    const std::string shared(pick(0, 20), 'k');
    std::vector<ObjectRef> objects(pick(1, 30), {.key = shared});
    for (ObjectRef& object : objects) {
      for (int runs = pick(0, 3); runs > 0; --runs)
        object.key.append(pick(1, 6), std::array{'\0', 'a', '\xff'}[pick(0, 2)]);
      object.id = runner.send(object);
    }
    runner.close();
    RC_ASSERT(fired(runner) == Firings{by_key(objects)});
  });
}

TEST(Model, ByBatchSize) {
  holds([] {
    const int size = pick(1, 5);
    const int linger = pick(0, 6);  // 0 stands for none.
    Settings settings{{"size", size}};
    if (linger > 0) settings.values["linger"] = milliseconds{linger};
    TriggerRunner runner{"by_batch_size", settings};
    Firings model;
    Ids batch;
    int age = 0;
    for (int left = pick(0, 40); left > 0; --left) {
      const int event = pick(0, 10);
      if (event < 5) {
        batch.push_back(number(send_some(runner)));
      } else if (event < 10) {
        runner.advance(1ms);
        age += batch.empty() ? 0 : 1;
      } else {
        runner.close();
      }
      const bool due = std::ssize(batch) == size || (linger > 0 && age == linger) || event == 10;
      if (due && !batch.empty()) {
        model.push_back(std::exchange(batch, {}));
        age = 0;
      }
      RC_ASSERT(fired(runner) == model);
      RC_ASSERT(runner.held() == batch.size());
    }
  });
}

/// Keeps a list of objects for every window. Times are milliseconds. A firing is its window's start
/// and end, the time, and then its objects.
struct WindowModel {
  /// Returns whether any window took it.
  bool add(std::uint64_t id, int time) {
    bool taken = false;
    for (int start = time - length + 1; start <= time; ++start) {
      if (start % slide != 0 || start + length <= closed) continue;
      open[start].push_back(static_cast<std::int64_t>(id));
      taken = true;
    }
    return taken;
  }

  void fire_until(int time) {
    while (!open.empty() && open.begin()->first + length <= time) {
      auto window = open.extract(open.begin());
      closed = window.key() + length;
      window.mapped().insert(window.mapped().begin(), {window.key(), closed, now});
      firings.push_back(window.mapped());
    }
  }

  [[nodiscard]] bool matches(const TriggerRunner& runner) const {
    std::vector<std::vector<std::int64_t>> real;
    for (const auto& firing : runner.actions().firings) {
      std::map<std::string, std::string> params{firing.params.begin(), firing.params.end()};
      real.push_back({std::stol(params["window_start"]), std::stol(params["window_end"]),
                      firing.time.time_since_epoch() / 1ms});
      for (const auto id : ids(firing.objects)) real.back().push_back(static_cast<int>(id));
    }
    return real == firings && open.empty() == (runner.held() == 0);
  }

  static constexpr int far = 10'000;

  int length = pick(1, 8);
  int slide = pick(1, length);
  int now = 0;
  int closed = -far;
  std::map<int, std::vector<std::int64_t>> open;
  std::vector<std::vector<std::int64_t>> firings;
};

TEST(Model, ByTime) {
  holds([] {
    WindowModel model;
    TriggerRunner runner{
        "by_time", {{"window", milliseconds{model.length}}, {"slide", milliseconds{model.slide}}}};
    for (int left = pick(0, 60); left > 0; --left) {
      const int event = pick(0, 20);
      if (event < 6) {
        model.add(number(send_some(runner)), model.now);
      } else if (event < 20) {
        maybe_restore(runner);
        runner.advance(1ms);
        model.fire_until(++model.now);
      } else {
        runner.close();
        model.fire_until(WindowModel::far);
        model.closed = -WindowModel::far;
      }
      RC_ASSERT(model.matches(runner));
    }
  });
}

TEST(Model, ByEventTime) {
  holds([] {
    WindowModel model;
    const int lateness = pick(0, 5);
    const int idle = pick(1, 6);
    TriggerRunner runner{"by_time",
                         {{"event_time", true},
                          {"window", milliseconds{model.length}},
                          {"slide", milliseconds{model.slide}},
                          {"lateness", milliseconds{lateness}},
                          {"idle", milliseconds{idle}}}};
    int trend = pick(-30, 5);
    int highest = -WindowModel::far;
    int silence = 0;
    Ids late;
    for (int left = pick(0, 80); left > 0; --left) {
      maybe_restore(runner);
      if (pick(0, 2) == 0) {
        trend += pick(0, 3);
        const int time = trend - pick(0, 8);
        const auto id = number({runner.send({.event_time = Time{milliseconds{time}}})});
        if (model.add(id, time)) {
          silence = 0;
          highest = std::max(highest, time);
          model.fire_until(highest - lateness);
          model.closed = std::max(model.closed, highest - lateness);
        } else {
          late.push_back(id);
        }
      } else {
        runner.advance(1ms);
        ++model.now;
        if (++silence >= idle) model.fire_until(highest - lateness + silence);
      }
      RC_ASSERT(model.matches(runner));
      RC_ASSERT(ids(runner.actions().diverted) == late);
    }
    runner.close();
    model.fire_until(WindowModel::far);
    RC_ASSERT(model.matches(runner));
  });
}

TEST(Model, Rerun) {
  holds([] {
    const int after = pick(1, 5);
    TriggerRunner runner{
        impl::TriggerRegistry{}.resolve(impl::RerunSpec{"slow", milliseconds{after}}).make};
    std::map<SourceId, int> ages;
    std::vector<SourceId> model;
    for (int left = pick(0, 60); left > 0; --left) {
      maybe_restore(runner);
      const Source source{static_cast<SourceId>(pick(1, 3))};
      const int event = pick(0, 9);
      if (event < 3) {
        runner.source_started(source);
        ages[source.id] = 0;
      } else if (event < 8) {
        runner.advance(1ms);
        for (auto& [id, age] : ages) {
          if (++age == after) model.push_back(id);
        }
      } else {
        if (event == 8) runner.source_finished(source);
        if (event == 9) RC_ASSERT(!runner.source_failed(source));
        ages.erase(source.id);
      }
      RC_ASSERT(runner.actions().reruns == model);
      RC_ASSERT(runner.waiting_for().empty());
    }
  });
}

}  // namespace
}  // namespace sakia
