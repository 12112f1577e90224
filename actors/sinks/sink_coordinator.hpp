#pragma once

#include "actors/coordinator/calls.hpp"
#include "actors/sinks/sink_queue.hpp"

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// Names a sink's queue, and the thread that writes it.
enum class SinkId : std::uint64_t {};

/// For a sink's thread.
struct SinkOrder {
  enum class Kind {
    write,      ///< `SinkCoordinator::on_written` is to follow.
    interrupt,  ///< Its write should end soon.
    close,      ///< The same, and the thread is to end. A later write gets a new one.
  };

  Kind kind = Kind::write;
  SinkId sink{};
  std::shared_ptr<const Plan> plan{};
  std::size_t index = 0;  ///< In the plan's sinks.
  SinkWrite write{};
};

/// The sinks of a coordinator's apps. A sink's queue belongs to its app and its name, and is
/// written with the settings of the newest version that has it. It has no clock or thread.
class SinkCoordinator {
 public:
  /// As for `CheckpointCoordinator`. Without a `recorder`, all counts as stored at once.
  SinkCoordinator(Recorder* recorder, std::function<void(CoordinatorCall)> post, std::uint64_t seed)
      : recorder_{recorder}, post_{std::move(post)}, seed_{seed} {}

  /// Makes it its app's newest version. `stored` counts only if the app had none. Without a
  /// recorder, each version is an app of its own.
  void add_version(AppId version, std::shared_ptr<const Plan> plan, std::uint64_t deployment = 0,
                   std::map<std::string, StoredSink> stored = {});
  void remove_version(AppId version);

  /// Numbers and queues a version's objects. Call the result, if any, once they are stored.
  std::function<void()> add(AppId version, std::vector<SinkObjects>& all);
  void on_written(SinkId id, SinkResult result, Time now);
  /// Starts the writes that are due, and tells the recorder how the sinks stand. Returns the
  /// versions of the apps whose sinks have changed.
  std::vector<AppId> advance(Time now);
  [[nodiscard]] Time next_timer() const;

  /// Whether a sink that has its settings from that version has work.
  [[nodiscard]] bool needs(AppId version) const;
  /// Whether a backlog of its app holds callers back.
  [[nodiscard]] bool is_full(AppId version) const;
  [[nodiscard]] bool has_lasting_error(AppId version) const;
  /// A sentence on its app's backlogs. Empty if there are none.
  [[nodiscard]] std::string describe_backlog(AppId version) const;
  /// Whether any sink has objects, and did not fail at its last write.
  [[nodiscard]] bool is_making_progress() const;

  /// Its owner empties this.
  std::vector<SinkOrder> orders;

 private:
  struct Version {
    AppId id{};
    std::shared_ptr<const Plan> plan;
    std::uint64_t deployment = 0;
  };
  struct Sink {
    [[nodiscard]] const SinkSpec& spec() const { return plan->spec.sinks[index]; }

    SinkId id{};
    SinkQueue queue;
    /// These three are of the newest version that has it. `plan` is null if none does.
    AppId version{};
    std::shared_ptr<const Plan> plan{};
    std::size_t index = 0;
    bool is_current = false;
    bool is_open = false;
    Time idle_since{};
  };
  struct App {
    std::vector<Version> versions;  ///< The newest is last.
    std::map<std::string, Sink> sinks;
    Time timer = never;
  };
  struct Place {
    std::string app;
    std::string sink;
  };

  [[nodiscard]] const App* app_of(AppId version) const;
  /// Null if it has gone. Otherwise its app is now among the changed.
  Sink* find(SinkId id);
  Sink& add_sink(const std::string& key, StoredSink stored);
  /// Gives each sink the settings of the newest version that has it.
  void assign(const std::string& key);
  /// Another that has the same settings, as after a change of name. Only one of them can be open.
  static const Sink* find_twin(const App& app, const Sink& sink);
  /// Returns when to look again.
  Time advance(const App& app, Sink& sink, Time now);
  void close(Sink& sink);
  void report(const App& app) const;

  Recorder* recorder_;
  std::function<void(CoordinatorCall)> post_;
  std::uint64_t seed_;
  std::uint64_t sink_count_ = 0;
  std::map<std::string, App> apps_;  ///< By name or, with no recorder, by version.
  std::map<AppId, std::string> keys_;
  std::map<SinkId, Place> places_;
  std::set<std::string> changed_;
  std::set<std::pair<Time, std::string>> timers_;
};

}  // namespace sakia::impl
