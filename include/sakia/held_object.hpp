// What a bucket actor works with. This header shows no CAF; <sakia/bucket_actor.hpp> does.
#pragma once

#include <sakia/object.hpp>
#include <sakia/time.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sakia {

/// An object that a bucket actor holds. Its request waits until the actor consumes it.
/// Its bytes stay readable, and in the store, for as long as a copy of this exists.
class HeldObject : public Object {
 public:
  HeldObject() = default;
  HeldObject(const sakia_object& raw, std::string request_id, std::shared_ptr<const void> owner)
      : Object{raw}, request_id_{std::move(request_id)}, owner_{std::move(owner)} {}

  [[nodiscard]] const std::string& request_id() const { return request_id_; }

 private:
  friend class BucketPort;

  std::string request_id_;
  std::shared_ptr<const void> owner_;
};

/// Tells a bucket actor that holds objects of this request that it has no more to send here,
/// also when that is because it has failed or been cancelled.
struct RequestClosed {
  std::string request_id;
};

/// Asks a bucket actor to fire or emit all that it has gathered. Only one whose interface has
/// `caf::reacts_to<sakia::Draining>` gets it. More objects may follow.
struct Draining {};

/// An object that a bucket actor has made.
struct NewObject {
  std::string bytes{};
  std::string key{};
  std::string group{};
  std::optional<Time> event_time{};
};

namespace detail {

template <class Actor>
class Supervised;

/// Has a bucket actor save its state. It comes after the messages that the state is to reflect.
struct SavePoint {
  bool ends_drain = false;
};

/// The node's side of a `BucketPort`.
class SAKIA_API BucketSink {
 public:
  virtual ~BucketSink() = default;
  virtual void consume(std::span<const void* const> owners, bool fire) const = 0;
  /// Tells the node which object the actor was handling when it threw.
  virtual void blame(const void* owner) const = 0;
  virtual void emit(std::vector<NewObject> made, std::span<const void* const> owners) const = 0;
  virtual void reject(const void* owner, std::string cause) const = 0;

  /// What the actor is to start with; empty if nothing was saved.
  [[nodiscard]] virtual std::string saved_state() const = 0;
  /// Has a `SavePoint` sent to the actor, unless one is on its way.
  virtual void ask_for_save_point() const = 0;
  /// The actor's decisions since the last call take effect together with `state`.
  virtual void commit(std::string state, SavePoint point) const = 0;
};

}  // namespace detail

/// How a bucket actor acts on its bucket. Any thread may use it. An object that is no longer held,
/// as when its request was cancelled, is passed over.
class BucketPort {
 public:
  BucketPort() = default;
  explicit BucketPort(std::shared_ptr<const detail::BucketSink> sink) : sink_{std::move(sink)} {}

  /// Runs the trigger's function on `objects`, and consumes them. It runs within their request or,
  /// if they come from several, as a request of its own.
  void fire(std::span<const HeldObject> objects) const { consume(objects, true); }
  void fire(const HeldObject& object) const { consume({&object, 1}, true); }

  void drop(const HeldObject& object) const { consume({&object, 1}, false); }

  /// Runs the trigger's function on `made`, and consumes `objects`. It runs within their request
  /// or, if they come from several or there are none, as a request of its own. Throws `UsageError`
  /// for an object past a limit.
  void emit(NewObject made, std::span<const HeldObject> objects = {}) const {
    std::vector<NewObject> one;
    one.push_back(std::move(made));
    emit_all(std::move(one), objects);
  }
  void emit(NewObject made, const HeldObject& object) const { emit(std::move(made), {&object, 1}); }

  /// The same, with one run of the function for each of `made`.
  void emit_all(std::vector<NewObject> made, std::span<const HeldObject> objects = {}) const {
    sink_->emit(std::move(made), owners_of(objects));
  }
  void emit_all(std::vector<NewObject> made, const HeldObject& object) const {
    emit_all(std::move(made), {&object, 1});
  }

  /// Fails the object's request. Its caller gets `cause` in the error.
  void reject(const HeldObject& object, std::string cause) const {
    if (object.owner_) sink_->reject(object.owner_.get(), std::move(cause));
  }

 private:
  template <class Actor>
  friend class detail::Supervised;

  void blame(const HeldObject& object) const { sink_->blame(object.owner_.get()); }

  static std::vector<const void*> owners_of(std::span<const HeldObject> objects) {
    std::vector<const void*> owners;
    for (const HeldObject& object : objects) {
      if (object.owner_) owners.push_back(object.owner_.get());
    }
    return owners;
  }

  void consume(std::span<const HeldObject> objects, bool fire) const {
    sink_->consume(owners_of(objects), fire);
  }

  std::shared_ptr<const detail::BucketSink> sink_;
};

}  // namespace sakia
