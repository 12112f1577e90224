#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace sakia::impl {

/// A value that goes to `done` when its last owner lets go, so that no path forgets to answer.
template <class T, class Done>
std::shared_ptr<T> answer_with(T initial, Done done) {
  return {new T{std::move(initial)}, [done = std::move(done)](T* value) {
            const std::unique_ptr<T> owner{value};
            done(std::move(*value));
          }};
}

inline std::shared_ptr<void> answer_with(std::function<void()> done) {
  return answer_with(true, [done = std::move(done)](bool) { done(); });
}

}  // namespace sakia::impl
