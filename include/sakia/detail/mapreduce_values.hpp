// How `reduce` reads the values of a key.
#pragma once

#include <sakia/detail/runs.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia {

namespace detail::mapreduce {
/// A mapper's `sorts_before`, or empty.
template <class Value>
using ValueOrder = std::function<bool(const Value&, const Value&)>;

template <class Value>
class KeyReader;
}  // namespace detail::mapreduce

/// The values of one key, which are decoded from the store one at a time. It can be read any number
/// of times, or only in part. Valid during that call of `reduce`.
template <class Value>
class ValueStream {
 public:
  /// Its value is valid until it moves on.
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming): the standard library's names
    using iterator_category = std::input_iterator_tag;
    using value_type = Value;
    using difference_type = std::ptrdiff_t;
    using pointer = const Value*;
    using reference = const Value&;
    // NOLINTEND(readability-identifier-naming)

    Iterator() = default;

    const Value& operator*() const { return heads_.back().value; }
    const Value* operator->() const { return &heads_.back().value; }

    Iterator& operator++() {
      ++position_;
      Head& head = heads_.back();
      if (!head.rest.empty()) {
        head.value = detail::take_value<Value>(head.rest);
        if (stream_->order_) std::push_heap(heads_.begin(), heads_.end(), later());
      } else {
        heads_.pop_back();
        open_next_list();
      }
      choose_least();
      return *this;
    }

    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }

    bool operator==(const Iterator& other) const {
      if (heads_.empty() || other.heads_.empty()) return heads_.empty() == other.heads_.empty();
      return position_ == other.position_;
    }

   private:
    friend class ValueStream;

    /// The first unread value of one list.
    struct Head {
      Value value;
      std::string_view rest;
      std::size_t list;
    };

    explicit Iterator(const ValueStream& stream) : stream_{&stream} {
      open_next_list();
      if (!stream.order_) return;
      while (opened_ < stream.lists_.size()) open_next_list();
      std::make_heap(heads_.begin(), heads_.end(), later());
      choose_least();
    }

    void open_next_list() {
      if (opened_ == stream_->lists_.size()) return;
      std::string_view rest = stream_->lists_[opened_];
      Value first = detail::take_value<Value>(rest);
      heads_.push_back({std::move(first), rest, opened_++});
    }

    void choose_least() {
      if (heads_.size() > 1) std::pop_heap(heads_.begin(), heads_.end(), later());
    }

    /// Of equal values, that of the earlier list comes first.
    [[nodiscard]] auto later() const {
      return [&before = stream_->order_](const Head& a, const Head& b) {
        return a.list > b.list ? !before(a.value, b.value) : before(b.value, a.value);
      };
    }

    const ValueStream* stream_ = nullptr;
    /// The last is the current one. With an order, the others are a heap; without, there are none.
    std::vector<Head> heads_;
    std::size_t opened_ = 0;
    std::size_t position_ = 0;
  };

  ValueStream(const ValueStream&) = delete;
  ValueStream& operator=(const ValueStream&) = delete;

  [[nodiscard]] Iterator begin() const { return Iterator{*this}; }
  [[nodiscard]] Iterator end() const { return {}; }
  /// Only one side of a join can be.
  [[nodiscard]] bool empty() const { return lists_.empty(); }

 private:
  friend class detail::mapreduce::KeyReader<Value>;

  explicit ValueStream(detail::mapreduce::ValueOrder<Value> order) : order_{std::move(order)} {}

  detail::mapreduce::ValueOrder<Value> order_;
  std::vector<std::string_view> lists_;  ///< One from each run that has the key, each in order.
};

namespace detail::mapreduce {

/// Goes through the keys of some runs, which must outlive it.
template <class Value>
class KeyReader {
 public:
  KeyReader(std::span<const Object> runs, ValueOrder<Value> order)
      : pairs_{runs}, stream_{std::move(order)} {}

  [[nodiscard]] bool done() const { return pairs_.done(); }
  [[nodiscard]] std::string_view next_key() const { return pairs_.key(); }

  /// The values of `key`, which is at most `next_key()`: as a stream, or else as a vector.
  template <bool AsStream>
  auto& take(std::string_view key) {
    stream_.lists_.clear();
    for (; !pairs_.done() && pairs_.key() == key; pairs_.next()) {
      stream_.lists_.push_back(pairs_.data());
    }
    if constexpr (AsStream) {
      return stream_;
    } else {
      values_.clear();
      for (std::string_view list : stream_.lists_) {
        while (!list.empty()) values_.push_back(take_value<Value>(list));
      }
      if (stream_.order_ && stream_.lists_.size() > 1) {
        std::stable_sort(values_.begin(), values_.end(),
                         [this](const Value& a, const Value& b) { return stream_.order_(a, b); });
      }
      return values_;
    }
  }

 private:
  RunMerger pairs_;
  ValueStream<Value> stream_;
  std::vector<Value> values_;
};

}  // namespace detail::mapreduce
}  // namespace sakia
