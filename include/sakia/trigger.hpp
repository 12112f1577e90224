// The interface of every trigger, built in or your own. See docs/triggers.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia {

/// Names an object. IDs rise in commit order.
enum class ObjectId : std::uint64_t {};

/// Names an invocation within its request.
enum class SourceId : std::uint64_t {};

/// Names and values; the last of a name counts.
using Params = std::vector<std::pair<std::string, std::string>>;

/// What a trigger knows of an object.
struct ObjectRef {
  ObjectId id{};
  std::string key{};
  std::string group{};
  std::uint64_t size = 0;
  std::optional<Time> event_time{};
};

/// One call of `Context::expect`.
struct Expectation {
  std::size_t count = 0;
  std::vector<std::string> keys{};     ///< Empty, or `count` keys.
  std::optional<std::string> group{};  ///< None for any group.
};

/// An invocation of a function that sends to the trigger's bucket.
struct Source {
  SourceId id{};
  std::string_view function{};  ///< Valid during the call.
};

struct FireOptions {
  bool keep = false;  ///< The trigger goes on holding the objects, as overlapping windows do.
  Params params{};    ///< For the request that a cross-request trigger's firing starts.
};

/// What a trigger can do while it handles an event. Naming an object that it does not hold throws.
class SAKIA_API TriggerContext {
 public:
  /// The time of the event. It never runs backwards.
  [[nodiscard]] virtual Time now() const = 0;

  /// Runs the trigger's function on `objects`, in that order, and consumes them.
  virtual void fire(std::span<const ObjectId> objects, const FireOptions& options) = 0;
  void fire(std::span<const ObjectId> objects) { fire(objects, {}); }
  void fire(ObjectId object) { fire({&object, 1}, {}); }

  /// Lets go of an object.
  virtual void drop(ObjectId object) = 0;

  /// Moves an object to the bucket that the trigger's `late` setting names, or drops it if there
  /// is none.
  virtual void divert(ObjectId object) = 0;

  /// Asks for one call of `on_timer` at that time, in place of any earlier wish; none cancels it.
  virtual void set_timer(std::optional<Time> time) = 0;

  /// Starts another attempt beside the source's running one, if it has attempts left.
  virtual void rerun(SourceId source) = 0;

  /// Says that this request needs no more objects here. Once all the bucket's triggers have said
  /// so, functions that send nowhere else are cancelled.
  virtual void finish() = 0;

 protected:
  ~TriggerContext() = default;
};

/// Decides which objects start a function, and when. It is a state machine: the same events give
/// the same actions, and it has no clock, thread or I/O of its own. It holds each object that it
/// hears of until it fires, drops or diverts it. An exception from it fails its request.
class SAKIA_API Trigger {
 public:
  virtual ~Trigger() = default;

  virtual void on_object(const ObjectRef& object, TriggerContext& ctx) = 0;
  virtual void on_expect(const Expectation& /*expectation*/, TriggerContext& /*ctx*/) {}

  /// An attempt of a source has started. Cross-request triggers do not hear of sources.
  virtual void on_source_started(const Source& /*source*/, TriggerContext& /*ctx*/) {}
  /// A source has committed or gone to its `on_failure`, and its objects have arrived.
  virtual void on_source_finished(const Source& /*source*/, TriggerContext& /*ctx*/) {}
  /// A source with no `on_failure` is out of attempts. Return true if the request can go on.
  virtual bool on_source_failed(const Source& /*source*/, TriggerContext& /*ctx*/) { return false; }

  virtual void on_timer(TriggerContext& /*ctx*/) {}

  /// Nothing more can come: nothing left in the request can send to the bucket or, for a
  /// cross-request trigger, the app drains. Heard only while it holds objects. In a cycle, its own
  /// firing may bring new ones.
  virtual void on_close(TriggerContext& /*ctx*/) {}

  /// What it still needs, to follow "waits for", such as `the key "gamma"`; empty if nothing.
  /// A request fails when it can do no more while a trigger holds objects or waits.
  [[nodiscard]] virtual std::string waiting_for() const { return {}; }

  /// Its state, such that `restore` on a new trigger with the same settings acts as this one.
  /// The held objects and the timer are kept for it.
  [[nodiscard]] virtual std::string save() const { return {}; }
  virtual void restore(std::string_view /*saved*/) {}
};

}  // namespace sakia
