// What a `Mesh` takes from its server, and reports to it.
#pragma once

#include "actors/remote/peers.hpp"

#include <functional>
#include <string>
#include <variant>

namespace sakia::impl {

/// Answers `Peers::load`. It is called on the node's thread, so it must neither block nor throw.
/// `done` may be called once, from any thread, at once or even after the `Mesh` is gone; the answer
/// is then dropped.
using CodeLoader =
    std::function<void(CodeName, std::function<void(std::variant<LoadedCode, std::string>)> done)>;

}  // namespace sakia::impl
