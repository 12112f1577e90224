// The map side of the shuffle.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/detail/key_table.hpp>
#include <sakia/detail/mapreduce_values.hpp>
#include <sakia/detail/runs.hpp>
#include <sakia/function.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia {

/// Takes the pairs that `map` makes. For one thread, and valid during that call.
template <class Value>
class Emitter {
 public:
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  /// Copies both. A key is any bytes, of any size.
  void operator()(std::string_view key, Value value) {
    const std::size_t number = keys_.number_of(key);
    if (!combine_) {
      if (number == lists_.size()) lists_.emplace_back();
      const std::size_t before = lists_[number].size();
      detail::append_value(lists_[number], value);
      value_bytes_ += lists_[number].size() - before + (before == 0 ? sizeof(std::string) : 0);
    } else if (number < combined_.size()) {
      combined_[number] = combine_(std::move(combined_[number]), std::move(value));
      return;
    } else {
      combined_.push_back(std::move(value));
      value_bytes_ += sizeof(Value);
    }
    if (keys_.memory() + value_bytes_ > memory_limit) flush();
  }

 private:
  template <class Job>
  friend class detail::Stages;

  static constexpr std::size_t memory_limit = std::size_t{64} << 20;

  using Combine = std::function<Value(Value, Value)>;
  using Partition = std::function<std::size_t(std::string_view key)>;
  using Send = std::function<void(std::size_t partition, std::string_view run)>;
  using Order = detail::mapreduce::ValueOrder<Value>;

  Emitter(Combine combine, Order order, Partition partition, Send send)
      : combine_{std::move(combine)},
        order_{std::move(order)},
        partition_{std::move(partition)},
        send_{std::move(send)} {}

  /// Sends what it holds, as one run for each partition that has a key.
  void flush() {
    struct Place {
      std::size_t partition;
      std::uint64_t head;
      std::size_t number;
    };
    std::vector<Place> order;
    order.reserve(keys_.size());
    for (std::size_t number = 0; number < keys_.size(); ++number) {
      order.push_back({partition_(keys_[number]), detail::head_of(keys_[number]), number});
    }
    std::sort(order.begin(), order.end(), [this](const Place& a, const Place& b) {
      if (a.partition != b.partition) return a.partition < b.partition;
      return a.head != b.head ? a.head < b.head : keys_[a.number] < keys_[b.number];
    });

    std::string run;
    for (std::size_t at = 0; at < order.size(); ++at) {
      const Place& place = order[at];
      detail::append_field(run, keys_[place.number]);
      detail::append_field(run, take_list(place.number));
      if (at + 1 < order.size() && order[at + 1].partition == place.partition) continue;
      send_(place.partition, run);
      run.clear();
    }
    keys_ = {};
    lists_.clear();
    combined_.clear();
    value_bytes_ = 0;
  }

  std::string take_list(std::size_t number) {
    if (!combine_) return order_ ? sorted(lists_[number]) : std::move(lists_[number]);
    std::string list;
    detail::append_value<Value>(list, combined_[number]);
    return list;
  }

  /// Equal values keep their order.
  [[nodiscard]] std::string sorted(std::string_view list) const {
    std::string result;
    result.reserve(list.size());
    std::vector<std::pair<Value, std::string_view>> values;
    while (!list.empty()) {
      const std::string_view from = list;
      Value value = detail::take_value<Value>(list);
      values.emplace_back(std::move(value), from.substr(0, from.size() - list.size()));
    }
    std::stable_sort(values.begin(), values.end(),
                     [this](const auto& a, const auto& b) { return order_(a.first, b.first); });
    for (const auto& value : values) result += value.second;
    return result;
  }

  Combine combine_;  ///< May be empty.
  Order order_;      ///< May be empty.
  Partition partition_;
  Send send_;
  detail::KeyTable keys_;
  std::vector<Value> combined_;     ///< With a combiner: each key's one value.
  std::vector<std::string> lists_;  ///< Without: each key's values, as fields.
  std::size_t value_bytes_ = 0;
};

}  // namespace sakia
