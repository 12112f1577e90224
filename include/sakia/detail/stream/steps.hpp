// The steps of a pipeline that keep nothing between events. Not part of the API.
#pragma once

#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/object.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace sakia::detail::stream {

/// Base of a step that calls the user's `F`, and gives events of the type `Out`.
template <class T, class F, class Out>
class Transform : public OneInput<T> {
 public:
  Transform(Stage& stage, const Step& step)
      : OneInput<T>{stage, step}, out_{stage.inlets(step)}, function_{step.first.as<F>()} {}

 protected:
  template <class Next>
  void apply(const T& event, const Next& next) {
    this->stage_.apply(
        this->step_, [&]() -> decltype(auto) { return std::invoke(function_, event); }, next);
  }

  Outlet<Out> out_;
  F function_;
};

template <class T, class F, class Out>
class Map final : public Transform<T, F, Out> {
 public:
  using Transform<T, F, Out>::Transform;

  void push(const T& event, Millis time) override {
    this->apply(event, [&](const Out& result) { this->out_.push(result, time); });
  }
};

template <class T, class F>
class Filter final : public Transform<T, F, T> {
 public:
  using Transform<T, F, T>::Transform;

  void push(const T& event, Millis time) override {
    this->apply(event, [&](const auto& keeps) {
      if (keeps) this->out_.push(event, time);
    });
  }
};

template <class T, class F, class Out>
class FlatMap final : public Transform<T, F, Out> {
 public:
  using Transform<T, F, Out>::Transform;

  void push(const T& event, Millis time) override {
    this->apply(event, [&]<class Results>(const Results& results) {
      if constexpr (is_optional<Results>) {
        if (results) this->out_.push(*results, time);
      } else {
        for (const Out& result : results) this->out_.push(result, time);
      }
    });
  }
};

[[noreturn]] inline void refuse_time(const std::string& time) {
  throw Error{"its event time, " + time + ", is not from 1840 to 2099 in milliseconds since 1970"};
}

/// The range leaves room for a window within that of an object's time.
template <class Given>
Millis to_millis(Given time) {
  constexpr Millis year_2100 = 4'102'444'800'000;
  if constexpr (is_time<Given>) {
    return to_millis(count_of(std::chrono::floor<std::chrono::milliseconds>(time)));
  } else {
    if (std::cmp_greater_equal(time, year_2100) || std::cmp_less(time, -year_2100)) {
      refuse_time(std::to_string(time));
    }
    return static_cast<Millis>(time);
  }
}

template <class T, class F>
class GiveTime final : public Transform<T, F, T> {
 public:
  using Transform<T, F, T>::Transform;

  void push(const T& event, Millis /*time*/) override {
    this->stage_.apply(
        this->step_, [&] { return to_millis(std::invoke(this->function_, event)); },
        [&](Millis time) {
          this->latest = std::max(this->latest, time);
          this->out_.push(event, time);
        });
  }
};

template <class T>
struct WithKey {
  std::string_view key;  ///< As it is stored.
  const T& event;
};

template <class T, class F>
class GiveKey final : public Transform<T, F, WithKey<T>> {
 public:
  using Transform<T, F, WithKey<T>>::Transform;

  void push(const T& event, Millis time) override {
    this->apply(event, [&]<class K>(const K& key) {
      if constexpr (std::is_convertible_v<K, std::string_view>) {
        bytes_ = key;
      } else {
        bytes_.clear();
        stream::put(bytes_, key);
      }
      this->out_.push({bytes_, event}, time);
    });
  }

 private:
  std::string bytes_;
};

/// Gives `G` each event with the row that has the key which `F` gives.
template <class T, class F, class G, class Out>
class LookUp final : public Transform<T, F, Out> {
 public:
  LookUp(Stage& stage, const Step& step)
      : Transform<T, F, Out>{stage, step},
        rows_{stage.ctx.collection(step.name)},
        combine_{step.second.as<G>()} {}

  void push(const T& event, Millis time) override {
    this->apply(event, [&](std::string_view key) {
      // The runtime would fail the whole attempt for a key that no row can have.
      constexpr std::size_t longest_key = 64 << 10;
      const std::optional<Object> row = key.size() <= longest_key ? rows_.get(key) : std::nullopt;
      this->stage_.apply(
          this->step_, [&]() -> decltype(auto) { return std::invoke(combine_, event, row); },
          [&](const Out& result) { this->out_.push(result, time); });
    });
  }

 private:
  Context::Collection rows_;
  G combine_;
};

/// An event as it is stored, with its key.
struct StoredEvent {
  std::string_view key;
  std::string_view bytes;
};

template <class T>
class StoreEvent final : public OneInput<WithKey<T>> {
 public:
  StoreEvent(Stage& stage, const Step& step)
      : OneInput<WithKey<T>>{stage, step}, out_{stage.inlets(step)} {}

  void push(const WithKey<T>& keyed, Millis time) override {
    bytes_.clear();
    stream::put(bytes_, keyed.event);
    out_.push({keyed.key, bytes_}, time);
  }

 private:
  Outlet<StoredEvent> out_;
  std::string bytes_;
};

template <class T>
class LoadEvent final : public OneInput<StoredEvent>, public Origin {
 public:
  LoadEvent(Stage& stage, const Step& step) : OneInput{stage, step}, out_{stage.inlets(step)} {}

  void push(const StoredEvent& stored, Millis time) override {
    std::string_view bytes = stored.bytes;
    stream::take(bytes, event_);
    const Origin* before = std::exchange(stage_.origin, this);
    out_.push(event_, time);
    stage_.origin = before;
  }

 private:
  [[nodiscard]] std::string record() const override {
    std::string text = "the late event ";
    stream::show(text, event_);
    return text;
  }

  Outlet<T> out_;
  T event_{};
};

}  // namespace sakia::detail::stream
