#pragma once

#include "net/async/strand.hpp"

#include <functional>
#include <memory>
#include <utility>

namespace sakia::impl {

/// Makes a callback that another thread may copy, and call once. What `handler` holds belongs to
/// the strand, and so moves back there with the value.
template <class Value>
std::function<void(Value)> posted_back(Strand& strand, std::function<void(Value)> handler) {
  return [&strand, held = std::make_shared<decltype(handler)>(std::move(handler))](Value value) {
    strand.post([taken = std::exchange(*held, {}), value = std::move(value)]() mutable {
      taken(std::move(value));
    });
  };
}

}  // namespace sakia::impl
