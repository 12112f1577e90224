// The saved state of a built-in trigger: one byte of version, then its fields as a msgpack array.
#pragma once

#include <sakia/error.hpp>
#include <sakia/trigger.hpp>
#include <sakia/value.hpp>

#include <string>
#include <string_view>
#include <tuple>

namespace sakia::impl {

template <class... Fields>
std::string save_state(char version, const Fields&... fields) {
  return version + encode(std::tie(fields...));
}

/// Throws `Error` if `saved` has another version or is damaged.
template <class... Fields>
void restore_state(std::string_view saved, char version, Fields&... fields) {
  if (!saved.starts_with(version)) {
    throw Error{"the trigger's saved state is not of version " + std::to_string(version) +
                ", the one that this Sakia reads"};
  }
  std::tie(fields...) = decode<std::tuple<Fields...>>(saved.substr(1));
}

}  // namespace sakia::impl
