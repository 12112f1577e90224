// One invocation of a pipeline's function. Not part of the API.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/plan.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/stream_results.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

inline constexpr Millis no_time = INT64_MIN;

/// Takes a stream's events. An event, and what it points to, is valid during the call.
template <class T>
class Inlet {
 public:
  virtual void push(const T& event, Millis time) = 0;

 protected:
  ~Inlet() = default;
};

/// Gives each event to all the steps that take its stream.
template <class T>
struct Outlet {
  void push(const T& event, Millis time) const {
    for (void* inlet : inlets) static_cast<Inlet<T>*>(inlet)->push(event, time);
  }

  std::vector<void*> inlets;  ///< Without their type, so that the vector is compiled once.
};

/// A step at work.
class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  /// The `Inlet` for that input's type.
  virtual void* inlet(Port input) = 0;
  /// After the last event.
  virtual void finish() {}

  Millis latest = no_time;  ///< Of an `event_time` step: the highest time that it has given.
};

/// What the events that are under way came from.
class Origin {
 public:
  [[nodiscard]] virtual std::string record() const = 0;

 protected:
  ~Origin() = default;
};

class Stage {
 public:
  using Make = std::unique_ptr<Operator> (*)(Stage&, const Step&);
  using Start = void (*)(Stage&);

  Stage(Context& context, const Plan& of) : ctx{context}, plan{of}, operators_(of.steps.size()) {}

  void run() {
    head().start.as<Start>()(*this);
    for (const std::unique_ptr<Operator>& each : operators_) {
      if (each) each->finish();
    }
    if (!rejects_.empty()) ctx.send(plan.rejects, rejects_);
  }

  [[nodiscard]] const Step& head() const { return plan.steps.front(); }

  /// Makes the operators that take that stream, and all that follow them.
  std::vector<void*> inlets(const Step& from, Output output = Output::results) {
    std::vector<void*> found;
    for (const Link& link : from.links) {
      if (link.output != output) continue;
      std::size_t at = 0;
      while (plan.steps.at(at).id != link.to) ++at;
      const Step& step = plan.steps[at];
      if (!operators_[at]) operators_[at] = step.make.as<Make>()(*this, step);
      found.push_back(operators_[at]->inlet(link.input));
    }
    return found;
  }

  /// The highest time that any of those steps has given.
  [[nodiscard]] Millis latest(const std::vector<StepId>& clocks) const {
    Millis time = no_time;
    for (std::size_t at = 0; at < operators_.size(); ++at) {
      for (const StepId clock : clocks) {
        if (operators_[at] && plan.steps[at].id == clock) {
          time = std::max(time, operators_[at]->latest);
        }
      }
    }
    return time;
  }

  /// Gives `next` what the user's code returns. If that code throws, it rejects the record.
  template <class Users, class Next>
  void apply(const Step& step, const Users& users, const Next& next) {
    bool has_returned = false;
    try {
      decltype(auto) result = users();
      has_returned = true;
      next(result);
    } catch (...) {
      if (has_returned) throw;
      reject(step);
    }
  }

  /// False if the user's code threw, and the record is rejected.
  template <class Users>
  bool attempt(const Step& step, const Users& users) {
    try {
      users();
      return true;
    } catch (...) {
      reject(step);
      return false;
    }
  }

  Context& ctx;
  const Plan& plan;
  const Origin* origin = nullptr;
  std::string_view key;  ///< Of its outputs, which puts the parts of a file in order.
  /// In a window of event time: its last millisecond. No object of that time is late downstream.
  std::optional<Millis> window_time;

 private:
  /// In a handler. A lack of memory is not the record's fault.
  __attribute__((cold, noinline)) void reject(const Step& step) {
    Rejected rejected{origin->record(), step.label, "it threw something that is no std::exception"};
    try {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      rejected.cause = error.what();
    } catch (...) {  // The cause says so.
    }
    put(rejects_, rejected);
    // Each event of a `flat_map` or a join may bring a copy of the same long record.
    constexpr std::size_t object_size = 4 << 20;
    if (rejects_.size() < object_size) return;
    ctx.send(plan.rejects, rejects_);
    rejects_.clear();
  }

  std::vector<std::unique_ptr<Operator>> operators_;  ///< As the plan's steps.
  std::string rejects_;
};

template <class Op>
std::unique_ptr<Operator> make_operator(Stage& stage, const Step& step) {
  return std::unique_ptr<Operator>{new Op{stage, step}};
}

/// Base of an operator with one input.
template <class T>
class OneInput : public Operator, public Inlet<T> {
 public:
  OneInput(Stage& stage, const Step& step) : stage_{stage}, step_{step} {}

  void* inlet(Port /*input*/) final { return static_cast<Inlet<T>*>(this); }

 protected:
  Stage& stage_;
  const Step& step_;
};

}  // namespace sakia::detail::stream
