// The functions that pair the events in a join's window. Not part of the API.
//
// Each firing of an interval join gives the pairs whose later event is in its last pane. The join
// is either a sliding window that reaches back as far as a pair can be apart, or a tumbling one
// that carries on only the events that can still meet a later one. `Layout` chooses.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/firing.hpp>
#include <sakia/detail/stream/runs.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/detail/stream/steps.hpp>
#include <sakia/stream_results.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sakia::detail::stream {

/// Knows no types, so that it is compiled once.
class Pairing : public Origin {
 public:
  explicit Pairing(Stage& stage) : stage_{stage}, step_{stage.head()} { stage.origin = this; }

  void run() {
    if (stage_.plan.role == Role::late) return give_late();
    const Firing firing{stage_};
    if (stage_.plan.role == Role::compact) return compact(firing);
    if (step_.window.feeds_itself()) return pair_and_carry(firing);
    const bool is_interval = step_.window.kind == WindowKind::interval;
    const Millis from = is_interval ? firing.end - step_.window.pane : no_time;
    const std::span<const Object> runs = stage_.ctx.inputs();
    const auto is_new = [&](const Object& run) { return pane_of(run, step_.window) >= from; };
    if (std::none_of(runs.begin(), runs.end(), is_new)) return;
    for (RunMerger keys{runs, step_}; keys.next();) {
      const auto is_new_part = [from](const RunMerger::Part& part) { return part.pane >= from; };
      if (std::ranges::none_of(keys.parts(), is_new_part) || !gather(keys)) continue;
      take_window(keys.key(), firing);
      is_interval ? pair_within_bounds(from) : pair_all();
    }
  }

 protected:
  ~Pairing() = default;

  virtual void take_window(std::string_view key, const Firing& firing) = 0;
  virtual void take_left(std::string_view bytes) = 0;
  virtual void give_pair(std::string_view right, Millis time) = 0;

  Stage& stage_;
  const Step& step_;

 private:
  void compact(const Firing& firing) {
    RunWriter pane = Firing::writer(stage_, firing.end - 1);
    std::string events;
    for (RunMerger keys{stage_.ctx.inputs(), step_}; keys.next(); events.clear()) {
      for (const RunMerger::Part& part : keys.parts()) events += part.value;
      pane.add(keys.key(), events);
    }
    pane.flush();
  }

  void pair_and_carry(const Firing& firing) {
    RunWriter next_pane = Firing::writer(stage_, firing.end);
    std::string waiting;
    for (RunMerger keys{stage_.ctx.inputs(), step_}; keys.next(); waiting.clear()) {
      if (gather(keys)) pair_within_bounds(firing.start);
      for (const EventInRun& left : lefts_) {
        if (left.time + step_.window.upper >= firing.end) put_event(waiting, left, firing.end);
      }
      for (const EventInRun& right : rights_) {
        if (right.time - step_.window.lower >= firing.end) put_event(waiting, right, firing.end);
      }
      if (!waiting.empty()) next_pane.add(keys.key(), waiting);
    }
    next_pane.flush();
  }

  /// Reads one key's events. False if a side has none.
  bool gather(const RunMerger& keys) {
    lefts_.clear();
    rights_.clear();
    for (const RunMerger::Part& part : keys.parts()) {
      for (std::string_view rest = part.value; !rest.empty();) {
        const EventInRun event = take_event(rest, part.pane);
        (event.is_right ? rights_ : lefts_).push_back(event);
      }
    }
    return !lefts_.empty() && !rights_.empty();
  }

  void pair_all() {
    const Millis time = stage_.window_time.value_or(no_time);
    for (const EventInRun& left : lefts_) {
      take_left(left.bytes);
      for (const EventInRun& right : rights_) give_pair(right.bytes, time);
    }
  }

  void pair_within_bounds(Millis from) {
    const auto is_earlier = [](const EventInRun& a, const EventInRun& b) {
      return a.time < b.time;
    };
    if (!std::is_sorted(rights_.begin(), rights_.end(), is_earlier)) {
      std::sort(rights_.begin(), rights_.end(), is_earlier);
    }
    for (const EventInRun& left : lefts_) {
      EventInRun earliest{left.time + step_.window.lower, true, {}};
      if (left.time < from) earliest.time = std::max(earliest.time, from);
      auto right = std::lower_bound(rights_.begin(), rights_.end(), earliest, is_earlier);
      const auto is_in_bounds = [&] {
        return right != rights_.end() && right->time <= left.time + step_.window.upper;
      };
      if (is_in_bounds()) take_left(left.bytes);
      for (; is_in_bounds(); ++right) give_pair(right->bytes, std::max(left.time, right->time));
    }
  }

  void give_late() {
    const Outlet<StoredEvent> left{stage_.inlets(step_, Output::late_left)};
    const Outlet<StoredEvent> right{stage_.inlets(step_, Output::late_right)};
    for (RunMerger keys{stage_.ctx.inputs(), step_}; keys.next();) {
      for (const RunMerger::Part& part : keys.parts()) {
        for (std::string_view rest = part.value; !rest.empty();) {
          const EventInRun event = take_event(rest, part.pane);
          (event.is_right ? right : left).push({keys.key(), event.bytes}, no_time);
        }
      }
    }
  }

  std::vector<EventInRun> lefts_;
  std::vector<EventInRun> rights_;
};

/// `Result` is a `Joined`, or a `Windowed` of one.
template <class Result>
class TypedPairing final : public Pairing {
 public:
  explicit TypedPairing(Stage& stage) : Pairing{stage} {
    if (stage.plan.role == Role::fire) out_.inlets = stage.inlets(step_);
  }

  static void start(Stage& stage) { TypedPairing{stage}.run(); }

 private:
  static constexpr bool is_windowed = requires(Result result) { result.key; };

  auto& pair() {
    if constexpr (is_windowed) {
      return result_.value;
    } else {
      return result_;
    }
  }

  void take_window([[maybe_unused]] std::string_view key,
                   [[maybe_unused]] const Firing& firing) override {
    if constexpr (is_windowed) {
      take_key(key, result_.key);
      result_.start = firing.start;
      result_.end = firing.end;
    }
  }

  void take_left(std::string_view bytes) override { stream::take(bytes, pair().left); }

  void give_pair(std::string_view right, Millis time) override {
    stream::take(right, pair().right);
    out_.push(result_, time);
  }

  [[nodiscard]] std::string record() const override {
    std::string text = "the pair ";
    stream::show(text, result_);
    return text;
  }

  Outlet<Result> out_;
  Result result_{};
};

}  // namespace sakia::detail::stream
