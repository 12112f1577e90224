// Lets CAF serialise the messages between nodes: `inspect` for every struct that has `fields`, and
// for the standard types that CAF 0.17 lacks. They are in CAF's namespace so that it finds them for
// types such as `std::optional<std::string>`.
//
// A list grows as its items are read, and each takes at least a byte, so a false length claims no
// memory.
#pragma once

#include "actors/remote/message_fields.hpp"

#include <caf/deserializer.hpp>
#include <caf/sec.hpp>
#include <caf/serializer.hpp>

#include <concepts>

namespace caf {

/// Leaves out CAF's printer, which nothing uses and which would slow the build.
template <class Inspector>
concept SerializesBytes = std::same_as<typename Inspector::result_type, error>;

template <SerializesBytes Inspector, sakia::impl::PackedRecord T>
error inspect(Inspector& f, T& record) {
  using sakia::impl::fields;
  return std::apply(f, fields(record));
}

template <SerializesBytes Inspector, class T>
error inspect(Inspector& f, std::optional<T>& value) {
  bool is_set = value.has_value();
  if (error failure = f(is_set); failure || !is_set) return failure;
  return f(Inspector::writes_state ? value.emplace() : *value);
}

template <SerializesBytes Inspector, class T>
error inspect(Inspector& f, std::shared_ptr<const T>& value) {
  bool is_set = value != nullptr;
  if (error failure = f(is_set); failure || !is_set) return failure;
  if constexpr (std::is_same_v<T, sakia::impl::StoredObject>) {
    return sec::invalid_argument;  // Objects travel in the envelope.
  } else {
    if constexpr (Inspector::writes_state) value = std::make_shared<T>();
    return f(const_cast<T&>(*value));
  }
}

/// CAF's own reader of lists leaves such items uninitialised, and GCC warns of that.
template <SerializesBytes Inspector, class T>
requires std::is_enum_v<T> || std::is_same_v<T, sakia::Duration> error
inspect(Inspector& f, std::vector<T>& list) {
  std::size_t size = list.size();
  if (error failure = f.begin_sequence(size)) return failure;
  for (std::size_t i = 0; i < size; ++i) {
    if (error failure = f(Inspector::writes_state ? list.emplace_back() : list[i])) return failure;
  }
  return f.end_sequence();
}

template <SerializesBytes Inspector, class... T>
error inspect(Inspector& f, std::variant<T...>& value) {
  auto index = static_cast<std::uint8_t>(value.index());
  if (error failure = f(index)) return failure;
  if (index >= sizeof...(T)) return sec::unknown_type;
  if constexpr (Inspector::writes_state) {
    ((index-- == 0 ? void(value.template emplace<T>()) : void()), ...);
  }
  return std::visit(f, value);
}

}  // namespace caf
