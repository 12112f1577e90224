// Runs one trigger with a fake clock, and with no runtime. See docs/extending.md.
#pragma once

#include <sakia/abi.h>
#include <sakia/error.hpp>
#include <sakia/extensions.hpp>
#include <sakia/settings.hpp>
#include <sakia/time.hpp>
#include <sakia/trigger.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::testing {

struct Firing {
  std::vector<ObjectRef> objects;
  Params params;
  Time time;

  [[nodiscard]] std::vector<std::string> keys() const {
    std::vector<std::string> all;
    for (const ObjectRef& object : objects) all.push_back(object.key);
    return all;
  }
};

/// What a trigger has done, each list in order.
struct TriggerActions {
  std::vector<Firing> firings;
  std::vector<ObjectRef> dropped;
  std::vector<ObjectRef> diverted;
  std::vector<SourceId> reruns;
  bool finished = false;
};

/// Gives a trigger events by the runtime's rules, and records what it does. The clock starts at the
/// Unix epoch. What the trigger throws reaches the caller. Not thread-safe.
class TriggerRunner {
 public:
  using Make = std::function<std::unique_ptr<Trigger>()>;

  /// A kind as in a manifest, with its settings. Throws `UsageError` if they are wrong.
  explicit TriggerRunner(const std::string& kind, const Settings& settings = {},
                         const Extensions& extensions = {})
      : TriggerRunner{resolve(kind, settings, extensions)} {}
  explicit TriggerRunner(Make make) : make_{std::move(make)}, trigger_{make_()} {}

  /// A class of your own, constructed as by `Extensions::add_trigger`.
  template <std::derived_from<Trigger> T>
  [[nodiscard]] static TriggerRunner of(Settings settings = {}) {
    settings.values["type"] = "tested";
    return TriggerRunner{"custom", settings, Extensions{}.add_trigger<T>("tested")};
  }

  /// Gives the object the next ID, and returns that.
  ObjectId send(ObjectRef object = {}) {
    ring();
    object.id = ObjectId{++sent_};
    host_.held.emplace(object.id, object);
    trigger_->on_object(object, host_);
    return object.id;
  }

  /// What `Context::advance` does to a built-in trigger with `event_time = true`.
  void advance_event_time(Time time) {
    const ObjectId id = send({.key = SAKIA_ADVANCE_KEY, .event_time = time});
    std::erase_if(host_.actions.dropped, [&](const ObjectRef& one) { return one.id == id; });
  }

  void expect(Expectation expectation) {
    ring();
    if (!expectation.keys.empty()) expectation.count = expectation.keys.size();
    trigger_->on_expect(expectation, host_);
  }

  void source_started(const Source& source) {
    ring();
    trigger_->on_source_started(source, host_);
  }

  void source_finished(const Source& source) {
    ring();
    trigger_->on_source_finished(source, host_);
  }

  /// Returns whether the request can go on.
  bool source_failed(const Source& source) {
    ring();
    return trigger_->on_source_failed(source, host_);
  }

  /// Says that nothing more can come, if the trigger holds objects.
  void close() {
    ring();
    if (!host_.held.empty()) trigger_->on_close(host_);
  }

  /// Moves the clock from timer to timer.
  void advance(Duration duration) {
    if (duration < Duration::zero()) throw UsageError{"the clock cannot run backwards"};
    const Time end = host_.clock + duration;
    while (host_.timer && *host_.timer <= end) {
      host_.clock = std::max(host_.clock, *std::exchange(host_.timer, std::nullopt));
      trigger_->on_timer(host_);
    }
    host_.clock = end;
  }

  /// Replaces the trigger by a new one, restored from what it saves.
  void save_and_restore() {
    const std::string saved = trigger_->save();
    trigger_ = make_();
    trigger_->restore(saved);
  }

  [[nodiscard]] const TriggerActions& actions() const { return host_.actions; }
  [[nodiscard]] std::string waiting_for() const { return trigger_->waiting_for(); }
  /// How many objects it has neither consumed, dropped nor diverted.
  [[nodiscard]] std::size_t held() const { return host_.held.size(); }
  [[nodiscard]] Time now() const { return host_.clock; }

 private:
  struct Host final : TriggerContext {
    [[nodiscard]] Time now() const override { return clock; }

    void fire(std::span<const ObjectId> objects, const FireOptions& options) override {
      Firing firing{{}, options.params, clock};
      for (const ObjectId id : objects) firing.objects.push_back(take(id, true));
      if (!options.keep) {
        for (const ObjectId id : objects) held.erase(id);
      }
      actions.firings.push_back(std::move(firing));
    }

    void drop(ObjectId object) override { actions.dropped.push_back(take(object, false)); }
    void divert(ObjectId object) override { actions.diverted.push_back(take(object, false)); }
    void set_timer(std::optional<Time> time) override { timer = time; }
    void rerun(SourceId source) override { actions.reruns.push_back(source); }
    void finish() override { actions.finished = true; }

    ObjectRef take(ObjectId id, bool keep) {
      const auto found = held.find(id);
      if (found == held.end()) throw Error{"the trigger named an object that it does not hold"};
      return keep ? found->second : std::move(held.extract(found).mapped());
    }

    Time clock{};
    std::optional<Time> timer{};
    std::map<ObjectId, ObjectRef> held{};
    TriggerActions actions{};
  };

  SAKIA_API static Make resolve(const std::string& kind, const Settings& settings,
                                const Extensions& extensions);

  /// A timer that is due comes before the next event.
  void ring() { advance(Duration::zero()); }

  Make make_;
  std::unique_ptr<Trigger> trigger_;
  Host host_;
  std::uint64_t sent_ = 0;
};

}  // namespace sakia::testing
