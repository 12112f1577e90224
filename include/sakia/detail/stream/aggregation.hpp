// The functions that merge the aggregates in a window. Not part of the API.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/firing.hpp>
#include <sakia/detail/stream/runs.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/detail/stream/steps.hpp>
#include <sakia/error.hpp>
#include <sakia/stream_results.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

/// Knows no types, so that it is compiled once.
class Aggregation : public Origin {
 public:
  explicit Aggregation(Stage& stage) : stage_{stage}, step_{stage.head()} { stage.origin = this; }

  void run() {
    if (stage_.plan.role == Role::late) return give_late();
    const Firing firing{stage_};
    RunMerger keys{stage_.ctx.inputs(), step_};
    const bool is_session = step_.window.kind == WindowKind::session;
    // Open sessions go to this window's next firing, and a pane to the windows that share it.
    RunWriter later = Firing::writer(stage_, is_session ? firing.end : firing.end - 1);
    while (keys.next()) {
      if (is_session) {
        close_sessions(keys, firing.end, &later);
      } else if (stage_.plan.role == Role::compact) {
        gather(keys);
        pass_on({keys.key(), firing.start, firing.end}, pieces_, later);
      } else {
        gather(keys);
        give({keys.key(), firing.start, firing.end}, pieces_, stage_.window_time.value_or(no_time));
      }
    }
    later.flush();
  }

 protected:
  struct Window {
    std::string_view key;
    Millis start = 0;
    Millis end = 0;
  };

  ~Aggregation() = default;

  /// Reads an aggregate. It becomes the current one, or else is merged into that.
  virtual void take_aggregate(std::string_view& in, bool is_first) = 0;
  virtual void put_aggregate(std::string& out) const = 0;
  virtual void give_result(Millis time) = 0;

  [[nodiscard]] Output output() const {
    return stage_.plan.role == Role::late ? Output::late_results : Output::results;
  }

  Stage& stage_;
  const Step& step_;
  Window window_;  ///< That of the current aggregate.

 private:
  /// Part of one key's state.
  struct Piece {
    Millis first = 0;  ///< Of a session's events. Otherwise both are the pane.
    Millis last = 0;
    std::string_view rest;  ///< The aggregate, and what follows it.
  };

  [[nodiscard]] Piece piece_of(const RunMerger::Part& part) const {
    Piece piece{part.pane, part.pane, part.value};
    if (step_.window.kind == WindowKind::session) {
      piece.first = take_signed(piece.rest);
      piece.last = piece.first + take_signed(piece.rest);
    }
    return piece;
  }

  void gather(const RunMerger& keys) {
    pieces_.clear();
    for (const RunMerger::Part& part : keys.parts()) pieces_.push_back(piece_of(part));
  }

  /// Calls `use` for each series of pieces that are at most `gap` apart, with its last time.
  template <class Use>
  void for_each_series(Millis gap, const Use& use) {
    const auto is_earlier = [](const Piece& a, const Piece& b) { return a.first < b.first; };
    if (!std::is_sorted(pieces_.begin(), pieces_.end(), is_earlier)) {
      std::sort(pieces_.begin(), pieces_.end(), is_earlier);
    }
    for (auto first = pieces_.begin(), end = first; first != pieces_.end(); first = end) {
      Millis last = first->last;
      for (; end != pieces_.end() && end->first <= last + gap; ++end) {
        last = std::max(last, end->last);
      }
      use(std::span<const Piece>{first, end}, last);
    }
  }

  /// False if the user's code threw.
  bool merge(const Window& window, std::span<const Piece> pieces) {
    window_ = window;
    return stage_.attempt(step_, [&] {
      for (const Piece& piece : pieces) {
        std::string_view rest = piece.rest;
        take_aggregate(rest, &piece == pieces.data());
      }
    });
  }

  void give(const Window& window, std::span<const Piece> pieces, Millis time) {
    if (merge(window, pieces)) give_result(time);
  }

  void pass_on(const Window& window, std::span<const Piece> pieces, RunWriter& runs) {
    value_.clear();
    if (step_.window.kind == WindowKind::session) {
      put_signed(value_, window.start);
      put_signed(value_, window.end - step_.window.gap - window.start);
    }
    if (pieces.size() == 1 && step_.events_shape == 0) {
      value_ += pieces.front().rest;
    } else if (merge(window, pieces)) {
      put_aggregate(value_);
    } else {
      return;
    }
    runs.add(window.key, value_);
  }

  /// A session is open while an event at `now` or later could still join it.
  void close_sessions(const RunMerger& keys, Millis now, RunWriter* open) {
    gather(keys);
    const Millis gap = step_.window.gap;
    for_each_series(gap, [&](std::span<const Piece> pieces, Millis last) {
      const Window session{keys.key(), pieces.front().first, last + gap};
      if (open == nullptr) return give(session, pieces, no_time);
      session.end < now ? give(session, pieces, session.end) : pass_on(session, pieces, *open);
    });
  }

  [[nodiscard]] bool is_taken(Output output) const {
    return std::any_of(step_.links.begin(), step_.links.end(),
                       [output](const Link& link) { return link.output == output; });
  }

  void give_late() {
    const Outlet<StoredEvent> events{stage_.inlets(step_, Output::late_left)};
    for (RunMerger keys{stage_.ctx.inputs(), step_}; keys.next();) {
      if (is_taken(Output::late_left)) give_events(keys, events);
      if (!is_taken(Output::late_results)) continue;
      if (step_.window.kind == WindowKind::session) {
        close_sessions(keys, 0, nullptr);
        continue;
      }
      gather(keys);
      for_each_series(0, [&](std::span<const Piece> pieces, Millis pane) {
        give({keys.key(), pane, pane + step_.window.pane}, pieces, no_time);
      });
    }
  }

  void give_events(const RunMerger& keys, const Outlet<StoredEvent>& events) {
    for (const RunMerger::Part& part : keys.parts()) {
      std::string_view rest = piece_of(part).rest;
      take_aggregate(rest, true);
      if (rest.empty() || take_number(rest) != step_.events_shape) {
        throw Fatal{step_.label + " has late objects that were stored without late_events(), or " +
                    "with another type of event; take only late() to get their aggregates"};
      }
      while (!rest.empty()) events.push({keys.key(), take_event(rest, part.pane).bytes}, no_time);
    }
  }

  std::vector<Piece> pieces_;
  std::string value_;
};

template <class A>
decltype(auto) result_of(const A& aggregate) {
  if constexpr (requires { &A::result; }) {
    return aggregate.result();
  } else {
    return aggregate;
  }
}

template <class A>
using ResultOf = std::decay_t<decltype(stream::result_of(std::declval<const A&>()))>;

template <class K, class A>
class TypedAggregation final : public Aggregation {
 public:
  explicit TypedAggregation(Stage& stage) : Aggregation{stage} {
    if (stage.plan.role != Role::compact) out_.inlets = stage.inlets(step_, output());
  }

  static void start(Stage& stage) { TypedAggregation{stage}.run(); }

 private:
  using Result = Windowed<K, ResultOf<A>>;

  void take_aggregate(std::string_view& in, bool is_first) override {
    stream::take(in, is_first ? aggregate_ : other_);
    if (!is_first) aggregate_.merge(std::as_const(other_));
  }

  void put_aggregate(std::string& out) const override { stream::put(out, aggregate_); }

  void give_result(Millis time) override {
    stage_.apply(
        step_,
        [&] {
          return Result{{}, window_.start, window_.end, stream::result_of(aggregate_)};
        },
        [&](Result& result) {
          take_key(window_.key, result.key);
          out_.push(result, time);
        });
  }

  [[nodiscard]] std::string record() const override {
    Windowed<K, NoKey> window;
    take_key(window_.key, window.key);
    std::string text = "the key ";
    stream::show(text, window.key);
    text.append(" from ").append(std::to_string(window_.start));
    text.append(" to ").append(std::to_string(window_.end)).append(", with ");
    stream::show(text, aggregate_);
    return text;
  }

  Outlet<Result> out_;
  A aggregate_{};
  A other_{};
};

}  // namespace sakia::detail::stream
