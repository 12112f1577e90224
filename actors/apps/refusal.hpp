// How the service answers.
#pragma once

#include <sakia/error.hpp>
#include "core/ids.hpp"

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace sakia::impl {

struct Refusal {
  /// Each has the value of its HTTP status.
  enum class Kind {
    invalid = 400,
    not_found = 404,
    conflict = 409,
    gone = 410,
    too_large = 413,
    /// In a cluster: the app is not served here now. Repeating the call at its owner does no harm.
    moved = 421,
    mismatch = 422,    ///< An idempotency key came with another call.
    overloaded = 429,  ///< It may pass in a moment.
    internal = 500,
    unavailable = 503,
    timed_out = 504,
  };

  Kind kind = Kind::invalid;
  std::string detail;
  bool is_lasting = false;  ///< For `unavailable`: it does not pass until somebody acts.
  NodeId holder{};          ///< For `moved`: the follower that has the call's group, if any.
};

/// A refusal, from a call that has no answer to carry it.
class Refused : public Error {
 public:
  Refused(Refusal::Kind kind, const std::string& detail, bool is_lasting = false)
      : Error{detail}, kind_{kind}, is_lasting_{is_lasting} {}

  [[nodiscard]] Refusal refusal() const { return {kind_, what(), is_lasting_}; }

 private:
  Refusal::Kind kind_;
  bool is_lasting_;
};

/// The answer of a call that has nothing else to say.
struct Done {};

template <class T>
using Answer = std::variant<T, Refusal>;

/// Called exactly once, on the loop, perhaps before the call that took it returns. It must
/// neither block nor throw. It may call the service.
template <class T>
using Reply = std::function<void(Answer<T>)>;

[[noreturn]] void refuse(const Refusal& refusal);
/// For the exception that is being handled.
Refusal current_refusal();

/// What `make` returns, or the refusal for what it throws.
template <class T, class Make>
Answer<T> answer_of(Make make) {
  try {
    return make();
  } catch (const std::exception&) {
    return current_refusal();
  }
}

Refusal no_such_app(std::string_view name);
Refusal app_has_moved(std::string_view name);
Refusal server_is_stopping();
/// `what` is a state, such as "16 deploys are under way".
Refusal at_limit(const std::string& what);

}  // namespace sakia::impl
