#pragma once

#include "buckets/store/object.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace sakia::impl {

/// An admitted call, put or upload, whose objects are being written into the store. It holds its
/// share of the limits until it is handed back to the service or destroyed, which must be before
/// the service is. One thread at a time may use it. Its calls throw `Refused`; drop it then.
class AdmittedInput {
 public:
  struct State;

  explicit AdmittedInput(std::unique_ptr<State> state);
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

 private:
  friend class Service;

  std::unique_ptr<State> state_;
};

}  // namespace sakia::impl
