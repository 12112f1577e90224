// MapReduce as four functions: split, map, reduce and merge. See docs/mapreduce.md.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/detail/key_table.hpp>
#include <sakia/detail/runs.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/lines.hpp>
#include <sakia/object.hpp>
#include <sakia/rule.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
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

  Emitter(Combine combine, Partition partition, Send send)
      : combine_{std::move(combine)}, partition_{std::move(partition)}, send_{std::move(send)} {}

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
    if (!combine_) return std::move(lists_[number]);
    std::string list;
    detail::append_value<Value>(list, combined_[number]);
    return list;
  }

  Combine combine_;  ///< May be empty.
  Partition partition_;
  Send send_;
  detail::KeyTable keys_;
  std::vector<Value> combined_;     ///< With a combiner: each key's one value.
  std::vector<std::string> lists_;  ///< Without: each key's values, as fields.
  std::size_t value_bytes_ = 0;
};

/// Base of a job whose `map` emits values of type `V`: a number, a string, or what msgpack encodes.
/// Each invocation makes its own job, from its `Context&` if there is such a constructor. A job has
///
///     void map(const Object& line, Emit& emit);
///     void reduce(std::string_view key, std::vector<V>& values, std::string& out);
///
/// and may have
///
///     V combine(V earlier, V later);                                   // must be associative
///     std::size_t partition(std::string_view key, std::size_t count);  // below `count`
///     std::size_t cut(std::string_view input, std::size_t at);         // `at` or more
///     static constexpr bool reads_text;
///
/// With `cut`, `map` gets whole chunks, which end where `cut` says, in place of lines.
///
/// Inputs go through `Context::read_text`, unless `reads_text` is false. A job with `cut` may have
/// binary records, so unless `reads_text` is true, it gets an input that holds no text as it is.
template <class V>
struct MapReduce {
  using Value = V;
  using Emit = Emitter<V>;

  /// The bucket that gets the result, in pieces. Empty: it is the request's result.
  static constexpr std::string_view output{};

  std::size_t chunk_size = 0;  ///< The bytes for one map invocation. 0: by the inputs' size.
  std::size_t partitions = 0;  ///< The most reduce invocations. 0: by the inputs' size.
};

namespace detail {

/// The functions of a job. Under the names `N_split`, `N_map`, `N_reduce` and `N_merge`, they talk
/// through the buckets `N_chunks`, `N_shuffle` and `N_results`.
template <class Job>
class Stages {
 public:
  static void split(Context& ctx) {
    Job job = make_job(ctx);
    std::size_t total = 0;
    const std::vector<Object> inputs = inputs_of(ctx);
    for (const Object& input : inputs) total += input.size();
    // Neither depends on the machine, so that a job gives the same result on any.
    const std::size_t chunk_size =
        job.chunk_size != 0 ? job.chunk_size : std::clamp(total / 8, mib, 32 * mib);
    const std::size_t partitions =
        job.partitions != 0 ? job.partitions : std::clamp<std::size_t>(total / (4 * mib), 1, 256);

    const std::string chunks = bucket(ctx, "split", "chunks");
    const std::string label_end =
        "/" + std::to_string(partitions) + "/" + std::string{ctx.invocation_id()};
    std::size_t count = 0;
    for (const Object& input : inputs) {
      const std::string_view text = input.text();
      for (std::size_t start = 0; start < text.size();) {
        const std::size_t end =
            text.size() - start <= chunk_size ? text.size() : cut(job, text, start + chunk_size);
        const std::string label = std::to_string(count++) + label_end;
        ctx.send(chunks, input.slice(start, end - start), {.key = input.key(), .group = label});
        start = end;
      }
    }
  }

  static void map(Context& ctx) {
    Job job = make_job(ctx);
    const Object& chunk = ctx.input();
    const Label label = label_of(chunk);
    const std::string shuffle = bucket(ctx, "map", "shuffle");
    const std::string key = ordinal(label.chunk);  // Keeps values in the order of the inputs.
    Emitter<Value> emit{combiner(job),
                        [&](std::string_view of) { return partition(job, of, label.partitions); },
                        [&](std::size_t number, std::string_view run) {
                          const std::string group = std::to_string(number) + "/" + label.split;
                          ctx.send(shuffle, run, {.key = key, .group = group});
                        }};
    if constexpr (has_cut) {
      job.map(chunk, emit);
    } else {
      for (LineReader lines{chunk.text()}; const auto line = lines.next();) {
        job.map(chunk.slice(line->data() - chunk.text().data(), line->size()), emit);
      }
    }
    emit.flush();
  }

  static void reduce(Context& ctx) {
    Job job = make_job(ctx);
    const std::string results = bucket(ctx, "reduce", "results");
    const std::string_view group = ctx.input().group();
    const SendOptions from_split{.key = group.substr(group.find('/') + 1)};
    std::vector<Value> values;
    std::string out;
    std::string run;
    for (RunMerger pairs{ctx.inputs()}; !pairs.done();) {
      const std::string_view key = pairs.key();
      values.clear();
      for (; !pairs.done() && pairs.key() == key; pairs.next()) {
        for (auto list = pairs.data(); !list.empty();) values.push_back(take_value<Value>(list));
      }
      out.clear();
      job.reduce(key, values, out);
      if (out.empty()) continue;
      append_field(run, key);
      append_field(run, out);
      if (run.size() < piece_size) continue;
      ctx.send(results, run, from_split);
      run.clear();
    }
    ctx.send(results, run, from_split);  // Even if empty, so that `merge` sees every split.
  }

  static void merge(Context& ctx) {
    // Each split draws its own partitions, so a key would have been reduced once for each.
    if (ctx.input().key() != ctx.inputs().back().key()) {
      throw Fatal{
          "the job's split function ran more than once; give it all its inputs together, "
          "as a dynamic_group trigger does with objects of one group"};
    }
    std::string piece;
    std::size_t count = 0;
    for (RunMerger pairs{ctx.inputs()}; !pairs.done();) {
      piece.append(pairs.data());
      pairs.next();
      if (piece.size() < piece_size && !pairs.done()) continue;
      if (std::string_view{Job::output}.empty()) {
        ctx.reply(piece, {.key = ordinal(count++)});
      } else {
        ctx.send(Job::output, piece, {.key = ordinal(count++)});
      }
      piece.clear();
    }
  }

 private:
  using Value = typename Job::Value;

  static constexpr std::size_t mib = std::size_t{1} << 20;
  static constexpr std::size_t piece_size = 4 * mib;

  // By name alone, so that a wrong signature is an error and not a member ignored.
  static constexpr bool has_cut = requires { &Job::cut; };
  static constexpr bool has_combine = requires { &Job::combine; };
  static constexpr bool has_partition = requires { &Job::partition; };
  static constexpr bool has_reads_text = requires { &Job::reads_text; };

  static_assert(!has_combine || !std::is_same_v<Value, std::string_view>,
                "combine keeps values, which must own their bytes; use std::string");

  /// What `split` tells `map`, as a chunk's group.
  struct Label {
    std::size_t chunk = 0;
    std::size_t partitions = 0;
    std::string split;  ///< The ID of that invocation.
  };

  static Label label_of(const Object& chunk) {
    const std::string label{chunk.group()};
    const std::size_t slash = label.find('/');
    if (slash == std::string::npos) throw Fatal{"its input is not from the job's split function"};
    return {std::stoull(label), std::stoull(label.substr(slash + 1)),
            label.substr(label.find('/', slash + 1) + 1)};
  }

  static std::vector<Object> inputs_of(const Context& ctx) {
    if constexpr (has_reads_text) {
      if (!Job::reads_text) return {ctx.inputs().begin(), ctx.inputs().end()};
    }
    std::vector<Object> all;
    for (const Object& input : ctx.inputs()) {
      const std::vector<Object> texts = ctx.read_text(input, has_cut && !has_reads_text);
      all.insert(all.end(), texts.begin(), texts.end());
    }
    return all;
  }

  static Job make_job(Context& ctx) {
    if constexpr (std::is_constructible_v<Job, Context&>) {
      return Job(ctx);
    } else {
      return Job{};
    }
  }

  /// The job's bucket for `role`, as seen from the function for `stage`.
  static std::string bucket(const Context& ctx, std::string_view stage, std::string_view role) {
    const std::string_view name = ctx.function_name();
    if (!name.ends_with(stage)) throw Fatal{"its name must end in _" + std::string{stage}};
    return std::string{name.substr(0, name.size() - stage.size())}.append(role);
  }

  static std::size_t cut(Job& job, std::string_view input, std::size_t at) {
    if constexpr (has_cut) {
      const std::size_t end = job.cut(input, at);
      if (end < at) {
        throw Fatal{"cut() was asked for a place at or after " + std::to_string(at) + " and gave " +
                    std::to_string(end)};
      }
      return std::min(end, input.size());
    } else {
      return after_line(input, at - 1);
    }
  }

  static std::function<Value(Value, Value)> combiner(Job& job) {
    if constexpr (has_combine) {
      return [&job](Value a, Value b) -> Value { return job.combine(std::move(a), std::move(b)); };
    } else {
      return {};
    }
  }

  static std::size_t partition(Job& job, std::string_view key, std::size_t count) {
    if constexpr (has_partition) {
      const std::size_t chosen = job.partition(key, count);
      if (chosen >= count) {
        throw Fatal{"partition() must give a number below " + std::to_string(count) + " and gave " +
                    std::to_string(chosen)};
      }
      return chosen;
    } else {
      return std::hash<std::string_view>{}(key) % count;
    }
  }
};

}  // namespace detail

/// A job's functions in a `Workflow`, for their triggers and settings.
template <class Function>
struct MapReduceFunctions {
  Function split;
  Function map;
  Function reduce;
  Function merge;
};

/// Adds a job's functions and triggers to a `Workflow`. `NAME_split` takes the job's inputs.
template <class Job, class Workflow>
__attribute__((visibility("hidden"))) auto add_mapreduce(Workflow& workflow,
                                                         const std::string& name) {
  using Stages = detail::Stages<Job>;
  auto split = workflow.template function<&Stages::split>(name + "_split");
  auto map = workflow.template function<&Stages::map>(name + "_map");
  auto reduce = workflow.template function<&Stages::reduce>(name + "_reduce");
  auto merge = workflow.template function<&Stages::merge>(name + "_merge");
  split.sends(name + "_chunks");
  map.on(name + "_chunks").sends(name + "_shuffle");
  reduce.on(name + "_shuffle", dynamic_group()).sends(name + "_results");
  merge.on(name + "_results", dynamic_group());
  if (const std::string_view output{Job::output}; !output.empty()) merge.sends(output);
  return MapReduceFunctions<decltype(split)>{split, map, reduce, merge};
}

}  // namespace sakia

/// Defines a job's functions for a manifest: `name_split`, `name_map`, `name_reduce`, `name_merge`.
#define SAKIA_MAPREDUCE(name, ...)                                                          \
  SAKIA_FUNCTION(name##_split, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::split(ctx); }   \
  SAKIA_FUNCTION(name##_map, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::map(ctx); }       \
  SAKIA_FUNCTION(name##_reduce, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::reduce(ctx); } \
  SAKIA_FUNCTION(name##_merge, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::merge(ctx); }   \
  static_assert(true, "takes the semicolon")
