// The keyed streams, windows and joins of a pipeline. Include <sakia/stream.hpp>, and see
// docs/pipelines.md.
#pragma once

#include <sakia/detail/stream/aggregation.hpp>
#include <sakia/detail/stream/checks.hpp>
#include <sakia/detail/stream/graph.hpp>
#include <sakia/detail/stream/join.hpp>
#include <sakia/detail/stream/shuffle.hpp>
#include <sakia/detail/stream/steps.hpp>
#include <sakia/stream_results.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

namespace sakia {

template <class T>
class Stream;

namespace detail::stream {

using Length = std::chrono::milliseconds;

template <class Op>
Code maker() {
  return Code::of(&make_operator<Op>);
}

inline std::optional<Millis> count_of_step(std::optional<Length> step) {
  return step ? std::optional{step->count()} : std::nullopt;
}

/// Events with their keys, on their way to windows.
struct KeyedEdge {
  Edge edge;
  std::uint32_t groups;
};

}  // namespace detail::stream

/// The results of a window of the aggregate `A` over events of the type `T`. It is a `Stream`.
template <class Result, class T>
class Aggregated : public Stream<Result> {
 public:
  Aggregated(detail::stream::Edge results, detail::stream::Edge events)
      : Stream<Result>{std::move(results)}, events_{std::move(events)} {}

  /// Names its function and bucket, by which a new version of the app finds its open windows.
  Aggregated named(std::string name) const {
    this->edge_.node().step.name = std::move(name);
    return *this;
  }

  /// The aggregates of the late events, about once a second. Each is for one key in one tumbling
  /// window, one session, or one slide of sliding windows.
  [[nodiscard]] Stream<Result> late(detail::stream::Caller caller = {}) const {
    // As a step of its own, it is an error if nothing takes it.
    return Stream<Result>{this->edge_.late(detail::stream::Output::late_results)}.map(
        std::identity{}, caller);
  }

  /// The late events themselves. For that, the window stores every event until it fires.
  [[nodiscard]] Stream<T> late_events(detail::stream::Caller caller = {}) const {
    using namespace detail::stream;
    if constexpr (has_unknown<typename AsStored<T>::Type>) {
      return Stream<T>{events_};
    } else {
      if (std::exchange(this->edge_.node().step.events_shape, hash_of(shape_of<T>()) | 1) == 0) {
        events_.then("late_events", caller, maker<StoreEvent<T>>()).feed(this->edge_, Port::left);
      }
      const Edge stored = this->edge_.late(Output::late_left);
      return Stream<T>{stored.then("late_events", caller, maker<LoadEvent<T>>())};
    }
  }

 private:
  detail::stream::Edge events_;
};

/// The pairs of a join of an `L` and an `R`. It is a `Stream`.
template <class Result, class L, class R>
class Pairs : public Stream<Result> {
 public:
  using Stream<Result>::Stream;

  /// Names its function and bucket, by which a new version of the app finds its open windows.
  Pairs named(std::string name) const {
    this->edge_.node().step.name = std::move(name);
    return *this;
  }

  /// The late events of each side, about once a second.
  [[nodiscard]] std::pair<Stream<L>, Stream<R>> late_events(
      detail::stream::Caller caller = {}) const {
    using namespace detail::stream;
    const Edge left = this->edge_.late(Output::late_left);
    const Edge right = this->edge_.late(Output::late_right);
    return {Stream<L>{left.then("late_events", caller, maker<LoadEvent<L>>())},
            Stream<R>{right.then("late_events", caller, maker<LoadEvent<R>>())}};
  }
};

/// Each key's events, divided by time.
template <class K, class T>
class [[nodiscard]] Windows {
 public:
  Windows(detail::stream::KeyedEdge keyed, detail::stream::WindowShape shape)
      : keyed_{std::move(keyed)}, shape_{shape} {}

  /// Gives a `Windowed<K, Result>` for each key in each window. `A` starts as `A{}`, and has
  ///
  ///     void add(const Value& value);   // what `value_of` gives for an event
  ///     void merge(const A& other);
  ///     Result result() const;          // optional; without it the result is the A
  ///
  /// The result must not depend on how the values are ordered or divided.
  template <class A, class F = std::identity>
  [[nodiscard]] auto aggregate([[maybe_unused]] F value_of = {},
                               detail::stream::Caller caller = {}) const {
    using namespace detail::stream;
    const Edge& events = keyed_.edge;
    if constexpr (has_unknown<K, typename AsAggregate<A, ResultOfStep<F, T>>::Type>) {
      return Aggregated<If<false, K>, Unknown>{events, events};
    } else {
      const Edge results = events.add_window(shape_, caller, events.timing, keyed_.groups,
                                             shape_of<K>() + shape_of<A>());
      auto& step = results.node().step;
      step.make = maker<PreAggregate<T, F, A>>();
      step.start = Code::of(&TypedAggregation<K, A>::start);
      step.first = Code::of(value_of);
      events.feed(results, Port::events);
      return Aggregated<Windowed<K, ResultOf<A>>, T>{results, events};
    }
  }

 private:
  detail::stream::KeyedEdge keyed_;
  detail::stream::WindowShape shape_;
};

/// Two streams with the same type of key. Each of its windows gives every pair of events that have
/// the same key.
template <class K, class L, class R>
class [[nodiscard]] Join {
 public:
  using Length = std::chrono::milliseconds;

  Join(detail::stream::KeyedEdge left, detail::stream::Edge right)
      : left_{std::move(left)}, right_{std::move(right)} {}

  /// Gives each pair as a `Windowed<K, Joined<L, R>>`.
  [[nodiscard]] auto tumbling(Length length, detail::stream::Caller caller = {}) const {
    return sliding(length, length, caller);
  }

  [[nodiscard]] auto sliding(Length length, Length slide,
                             detail::stream::Caller caller = {}) const {
    return add<Windowed<K, Joined<L, R>>>(
        {"join", detail::stream::WindowKind::fixed, length.count(), slide.count()}, caller);
  }

 private:
  template <class, class>
  friend class KeyedStream;

  template <class Result>
  [[nodiscard]] auto add(const detail::stream::WindowShape& shape,
                         detail::stream::Caller caller) const {
    using namespace detail::stream;
    if constexpr (has_unknown<K, typename AsStored<L>::Type, typename AsStored<R>::Type, L, R>) {
      return Pairs<If<false, K>, Unknown, Unknown>{right_};
    } else {
      Timing timing = left_.edge.timing;
      timing.unite(right_.timing, caller.label(shape.name));
      const Edge left = left_.edge.then(shape.name, caller, maker<StoreEvent<L>>());
      const Edge right = right_.then(shape.name, caller, maker<StoreEvent<R>>());
      const Edge pairs = left.add_window(shape, caller, timing, left_.groups,
                                         shape_of<K>() + shape_of<L>() + shape_of<R>());
      pairs.node().step.make = maker<Shuffle>();
      pairs.node().step.start = Code::of(&TypedPairing<Result>::start);
      left.feed(pairs, Port::left);
      right.feed(pairs, Port::right);
      return Pairs<Result, L, R>{pairs};
    }
  }

  detail::stream::KeyedEdge left_;
  detail::stream::Edge right_;
};

/// Events of the type `T`, each with a key of the type `K`. Windows begin at multiples of their
/// slide since 1970, include their start and exclude their end.
template <class K, class T>
class [[nodiscard]] KeyedStream {
 public:
  using Length = std::chrono::milliseconds;

  explicit KeyedStream(detail::stream::KeyedEdge keyed) : keyed_{std::move(keyed)} {}

  Windows<K, T> tumbling(Length length) const {
    return {keyed_, {"tumbling", Kind::fixed, length.count(), length.count()}};
  }

  Windows<K, T> sliding(Length length, Length slide) const {
    return {keyed_, {"sliding", Kind::fixed, length.count(), slide.count()}};
  }

  /// A key's events that are at most `gap` apart are in one session, which ends `gap` after the
  /// last. Sessions that have ended are given once in each `step` of event time.
  Windows<K, T> session(Length gap, std::optional<Length> step = {}) const {
    return {keyed_,
            {"session", Kind::session, gap.count(), 0, detail::stream::count_of_step(step)}};
  }

  template <class OtherKey, class R>
  auto join(const KeyedStream<OtherKey, R>& right) const {
    using Key = typename detail::stream::AsSameKey<K, OtherKey>::Type;
    return Join<Key, T, R>{keyed_, right.keyed_.edge};
  }

  /// Gives a `Joined<T, R>` for each pair with the same key whose right event is from `lower` to
  /// `upper` after its left one, both included. Pairs are given once in each `step` of event time.
  template <class OtherKey, class R>
  [[nodiscard]] auto interval_join(const KeyedStream<OtherKey, R>& right, Length lower,
                                   Length upper, std::optional<Length> step = {},
                                   detail::stream::Caller caller = {}) const {
    return join(right).template add<Joined<T, R>>(
        {"interval_join", Kind::interval, lower.count(), upper.count(),
         detail::stream::count_of_step(step)},
        caller);
  }

 private:
  template <class, class>
  friend class KeyedStream;

  using Kind = detail::stream::WindowKind;

  detail::stream::KeyedEdge keyed_;
};

}  // namespace sakia
