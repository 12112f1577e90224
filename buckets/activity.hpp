// What requests and apps are doing at one moment, for those who ask why.
#pragma once

#include "core/clock.hpp"
#include "core/plan.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

struct RequestActivity {
  /// Each list stops there.
  static constexpr std::size_t most_listed = 1000;

  struct Invocation {
    enum class State {
      queued,
      running,
      backing_off,
      storing,  ///< It starts once its inputs are on disk.
      paused,   ///< Its trigger or its app is.
      waiting_for_group,
      waiting_for_rate,
    };

    std::string function;
    std::uint64_t serial = 0;
    State state = State::queued;
    std::uint32_t attempts = 0;  ///< Begun so far.
    std::optional<Time> time;    ///< When a running one began, or the next attempt may.
  };
  /// A trigger that lacks something, an external bucket, or a delayed object.
  struct Wait {
    std::string bucket;
    std::string trigger;  ///< Its name, if it is a trigger that waits.
    std::string text;     ///< Such as `waits for the key "gamma"`.
    std::uint64_t held = 0;
    bool is_external = false;  ///< A put can bring what it waits for.
    std::optional<Time> until;
  };

  std::uint64_t unfinished = 0;  ///< Invocations, listed or not.
  std::vector<Invocation> invocations;
  std::vector<Wait> waits;
};

/// Of one version. Both lists go by the plan's.
struct AppActivity {
  struct Function {
    std::uint64_t queued = 0;  ///< Those that back off too.
    std::uint64_t running = 0;
  };
  struct Trigger {
    std::uint64_t held = 0;  ///< Objects, in all requests.
    std::uint64_t paused_firings = 0;
    std::string waits_for;  ///< For a cross-request trigger, as `RequestActivity::Wait::text`.
  };

  std::vector<Function> functions;
  std::vector<Trigger> triggers;
  std::uint64_t executors = 0;
};

inline AppActivity idle_activity(const Plan& plan) {
  return {std::vector<AppActivity::Function>(plan.functions.size()),
          std::vector<AppActivity::Trigger>(plan.triggers.size())};
}

}  // namespace sakia::impl
