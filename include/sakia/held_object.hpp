// What a bucket actor works with. This header shows no CAF; <sakia/bucket_actor.hpp> does.
#pragma once

#include <sakia/object.hpp>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sakia {

/// An object that a bucket actor holds. Its request waits until the actor fires or drops it.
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

namespace detail {

/// The node's side of a `BucketPort`.
class SAKIA_API BucketSink {
 public:
  virtual ~BucketSink() = default;
  virtual void consume(std::span<const void* const> owners, bool fire) const = 0;
  virtual void blame(const void* owner) const = 0;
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

 private:
  /// Tells the node which object the actor was handling when it threw.
  friend void blame(const BucketPort& port, const HeldObject& object) {
    port.sink_->blame(owner_of(object));
  }

  static const void* owner_of(const HeldObject& object) { return object.owner_.get(); }

  void consume(std::span<const HeldObject> objects, bool fire) const {
    std::vector<const void*> owners;
    for (const HeldObject& object : objects) {
      if (object.owner_) owners.push_back(object.owner_.get());
    }
    sink_->consume(owners, fire);
  }

  std::shared_ptr<const detail::BucketSink> sink_;
};

}  // namespace sakia
