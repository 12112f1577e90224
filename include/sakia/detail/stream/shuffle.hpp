// Gathers an invocation's events into the few objects that it sends to a window. Not part of the
// API.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/detail/stream/bytes.hpp>
#include <sakia/detail/stream/codec.hpp>
#include <sakia/detail/stream/runs.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/detail/stream/steps.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace sakia::detail::stream {

/// Keeps an entry for each key in each *cell* of time. A cell is a pane, or for sessions a part of
/// one that is no longer than the gap. It sends one run for each pane and group, in order of time,
/// so that none makes another late. By itself it keeps the events of a join.
class Shuffle : public Operator {
 public:
  Shuffle(Stage& stage, const Step& step) : stage_{stage}, step_{step}, window_{step.window} {}

  void* inlet(Port input) override {
    return static_cast<Inlet<StoredEvent>*>(input == Port::left ? &left_ : &right_);
  }

  void finish() override {
    const Millis sent = flush();
    // Events that a filter has dropped move the watermark too.
    if (const Millis seen = stage_.latest(step_.clocks); seen > sent) {
      stage_.ctx.advance(first_bucket(step_), seen);
    }
  }

 protected:
  /// The entry's number. That of a new one is the count of those before it.
  std::size_t find(std::string_view key, Millis time) {
    if (time < cell_.start || time >= cell_.end) cell_ = cell_at(time);
    if (2 * entries_.size() >= slots_.size()) grow();
    const std::uint64_t head = head_of(key);
    const std::uint32_t hash = hash_of(key);
    std::size_t at = slot_of(hash, cell_.start);
    for (; slots_[at] != vacant; at = (at + 1) & (slots_.size() - 1)) {
      const Entry& entry = entries_[slots_[at]];
      if (entry.head == head && entry.cell == cell_.start && entry.key_size == key.size() &&
          (key.size() <= head_size || key_of(entry) == key)) {
        return slots_[at];
      }
    }
    slots_[at] = static_cast<std::uint32_t>(entries_.size());
    entries_.push_back({head, cell_.start, cell_.pane, keys_.size(), key.size(), hash});
    keys_ += key;
    return slots_[at];
  }

  /// The entry has taken an event.
  void note(std::size_t number, Millis time) {
    Entry& entry = entries_[number];
    entry.first = std::min(entry.first, time);
    entry.last = std::max(entry.last, time);
  }

  [[nodiscard]] bool is_empty(std::size_t number) const {
    return entries_[number].first > entries_[number].last;
  }

  /// A window's results are all in one pane, so they can leave before they fill the memory.
  void make_room() {
    constexpr std::size_t most_entries = 1 << 16;
    constexpr std::size_t most_bytes = 32 << 20;
    if (entries_.size() < most_entries && keys_.size() + event_bytes_ < most_bytes) return;
    if (stage_.window_time || window_.by_arrival) flush();
  }

  [[nodiscard]] Millis time_in_window(Millis time) const { return window_.by_arrival ? 0 : time; }

  virtual void put_aggregate(std::string& /*out*/, std::size_t /*number*/) {}
  virtual void clear_aggregates() {}

  Stage& stage_;
  const Step& step_;

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  struct Entry {
    std::uint64_t head;
    Millis cell;
    Millis pane;
    std::size_t key_at;
    std::size_t key_size;
    std::uint32_t hash;
    Millis first = INT64_MAX;
    Millis last = INT64_MIN;
  };

  struct Cell {
    Millis start = 0;
    Millis end = 0;
    Millis pane = 0;
  };

  struct Side final : Inlet<StoredEvent> {
    Side(Shuffle& of, bool right) : shuffle{of}, is_right{right} {}
    void push(const StoredEvent& event, Millis time) override {
      shuffle.keep(event.key, {shuffle.time_in_window(time), is_right, event.bytes});
    }

    Shuffle& shuffle;
    bool is_right;
  };

  /// An entry's place in the order of sending.
  struct Place {
    Millis pane;
    std::uint64_t head;
    std::uint32_t group;
    std::uint32_t number;
  };

  void keep(std::string_view key, const EventInRun& event) {
    // An aggregate has just taken the same event, and the two must stay together.
    const bool is_join = step_.events_shape == 0;
    if (is_join) make_room();
    const std::size_t number = find(key, event.time);
    if (events_.size() <= number) events_.resize(number + 1);
    put_event(events_[number], event, cell_.pane);
    event_bytes_ += event.bytes.size() + 1;
    if (is_join) note(number, event.time);
  }

  [[nodiscard]] Cell cell_at(Millis time) const {
    const Millis pane = round_down(time, window_.pane);
    if (window_.kind != WindowKind::session) return {pane, pane + window_.pane, pane};
    const Millis start = pane + round_down(time - pane, window_.gap);
    return {start, std::min(start + window_.gap, pane + window_.pane), pane};
  }

  [[nodiscard]] std::string_view key_of(const Entry& entry) const {
    return {keys_.data() + entry.key_at, entry.key_size};
  }

  [[nodiscard]] std::size_t slot_of(std::uint32_t hash, Millis cell) const {
    return (hash + (mix(static_cast<std::uint64_t>(cell)) >> 32)) & (slots_.size() - 1);
  }

  void grow() {
    slots_.assign(std::max<std::size_t>(16, 4 * slots_.size()), vacant);
    for (std::size_t number = 0; number < entries_.size(); ++number) {
      std::size_t at = slot_of(entries_[number].hash, entries_[number].cell);
      while (slots_[at] != vacant) at = (at + 1) & (slots_.size() - 1);
      slots_[at] = static_cast<std::uint32_t>(number);
    }
  }

  [[nodiscard]] std::vector<Place> in_order() const {
    std::vector<Place> order;
    order.reserve(entries_.size());
    for (std::uint32_t number = 0; number < entries_.size(); ++number) {
      const Entry& entry = entries_[number];
      const auto group =
          static_cast<std::uint32_t>(std::uint64_t{entry.hash} * window_.groups >> 32);
      if (!is_empty(number)) order.push_back({entry.pane, entry.head, group, number});
    }
    std::sort(order.begin(), order.end(), [this](const Place& a, const Place& b) {
      if (a.pane != b.pane) return a.pane < b.pane;
      if (a.group != b.group) return a.group < b.group;
      if (a.head != b.head) return a.head < b.head;
      return key_of(entries_[a.number]) < key_of(entries_[b.number]);
    });
    return order;
  }

  void put_value(std::string& out, std::size_t number) {
    if (window_.kind == WindowKind::session) {
      put_signed(out, entries_[number].first);
      put_signed(out, entries_[number].last - entries_[number].first);
    }
    put_aggregate(out, number);
    if (step_.events_shape != 0) put_unsigned(out, step_.events_shape);
    if (number < events_.size()) out += events_[number];
  }

  /// Gives the highest time that it has sent.
  Millis flush() {
    const std::vector<Place> order = in_order();
    RunWriter runs{stage_.ctx, step_, first_bucket(step_)};
    Millis highest = no_time;
    std::string value;
    for (auto next = order.begin(), end = next; next != order.end();) {
      Millis last = no_time;
      for (; end != order.end() && end->pane == next->pane && end->group == next->group; ++end) {
        last = std::max(last, entries_[end->number].last);
      }
      highest = std::max(highest, last);
      runs.begin(std::to_string(next->group),
                 window_.by_arrival ? EventTime{} : stage_.window_time.value_or(last));
      for (; next != end; ++next) {
        value.clear();
        put_value(value, next->number);
        runs.add(key_of(entries_[next->number]), value);
      }
    }
    runs.flush();
    entries_.clear();
    keys_.clear();
    events_.clear();
    event_bytes_ = 0;
    std::fill(slots_.begin(), slots_.end(), vacant);
    clear_aggregates();
    return highest;
  }

  const Windowing& window_;
  Side left_{*this, false};
  Side right_{*this, true};
  Cell cell_;                         ///< Of the last event.
  std::vector<std::uint32_t> slots_;  ///< Numbers of entries. A power of two, at most half full.
  std::vector<Entry> entries_;
  std::string keys_;
  std::vector<std::string> events_;  ///< Of each entry, if the window stores events.
  std::size_t event_bytes_ = 0;
};

/// Adds what `F` gives for each event to an aggregate of the type `A`.
template <class T, class F, class A>
class PreAggregate final : public Shuffle, public Inlet<WithKey<T>> {
 public:
  PreAggregate(Stage& stage, const Step& step)
      : Shuffle{stage, step}, value_of_{step.first.as<F>()} {}

  void* inlet(Port input) override {
    return input == Port::events ? static_cast<Inlet<WithKey<T>>*>(this) : Shuffle::inlet(input);
  }

  void push(const WithKey<T>& keyed, Millis time) override {
    make_room();
    time = time_in_window(time);
    const std::size_t number = find(keyed.key, time);
    if (number >= aggregates_.size()) aggregates_.resize(number + 1);
    A& aggregate = aggregates_[number];
    if (stage_.attempt(step_, [&] { aggregate.add(std::invoke(value_of_, keyed.event)); })) {
      note(number, time);
    }
  }

 private:
  void put_aggregate(std::string& out, std::size_t number) override {
    stream::put(out, aggregates_[number]);
  }
  void clear_aggregates() override { aggregates_.clear(); }

  F value_of_;
  std::vector<A> aggregates_;
};

}  // namespace sakia::detail::stream
