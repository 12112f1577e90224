#pragma once

#include "actors/apps/limits.hpp"
#include "actors/apps/options.hpp"
#include "actors/apps/permit.hpp"
#include "actors/apps/refusal.hpp"
#include "buckets/store/object.hpp"

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

class SlotUse;

/// An admitted call, put or upload, whose objects are being written into the store. It holds its
/// permit until it is handed back to the service or destroyed, which must be before
/// the service is. One thread at a time may use it. Its calls throw `Refused`; drop it then.
class AdmittedInput {
 public:
  /// What it was admitted for, and within which limits.
  struct Terms {
    std::string app;                         ///< Of an upload or an import.
    std::shared_ptr<ServedVersion> version;  ///< The pin of a call's version.
    CallOptions options;
    RequestId request;  ///< Of a put into a running request.
    BucketIndex bucket = 0;
    Parent parent{};  ///< Of a child request.

    std::shared_ptr<AppStore> store;
    Permit permit;
    std::shared_ptr<SlotUse> slot_use{};  ///< Once its groups are known to be here.
    std::optional<std::uint64_t> body_size;
    std::size_t most_objects = limits::call_objects;
    std::optional<std::uint64_t> most_bytes;  ///< By default, all that the store can hold.
    std::uint64_t most_bytes_of_others = std::numeric_limits<std::uint64_t>::max();
  };

  /// Throws `Refused` or `UsageError` if the body, the parameters or the key are too large.
  explicit AdmittedInput(Terms terms);
  AdmittedInput(AdmittedInput&&) noexcept;
  AdmittedInput& operator=(AdmittedInput&&) noexcept;
  ~AdmittedInput();

  /// Starts the next object. `labels` has its key, group and event time.
  void begin(ObjectRef labels, std::optional<std::uint64_t> size);
  void append(std::string_view bytes);
  /// In place of `append`, to read straight into the store: where the next bytes go. It is empty
  /// only when an object of known size is complete.
  std::span<char> room();
  void wrote(std::size_t size);
  /// Ends the object. Its bytes stay valid as long as the admitted input.
  std::string_view end();

  /// The object that has ended last.
  [[nodiscard]] ObjectPtr last() const;
  /// The most that it could take with the store empty, in one object or in many.
  [[nodiscard]] std::uint64_t capacity(bool is_one_object) const;

  /// A whole object at once.
  std::string_view add(ObjectRef labels, std::string_view bytes);
  /// The same, but bytes that lie in its store already are not copied. They are in no digest.
  void share(const ObjectPtr& object);

  // For the service, once the body is whole.

  [[nodiscard]] Terms& terms();
  /// Counts the body among the app's inputs, unless those are at their limit. Until then it counts
  /// for nothing, so that a slow sender keeps no other call out.
  [[nodiscard]] std::optional<Refusal> charge();
  [[nodiscard]] const std::vector<ObjectPtr>& objects() const;
  std::vector<ObjectPtr> take_objects();
  /// What tells a repeat from another call with the same idempotency key. Empty if it has no key.
  /// Call it once.
  std::string take_digest();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sakia::impl
