// MapReduce as four functions: split, map, reduce and merge. See docs/mapreduce.md.
#pragma once

#include <sakia/detail/mapreduce_emitter.hpp>
#include <sakia/detail/mapreduce_output.hpp>
#include <sakia/detail/mapreduce_stages.hpp>
#include <sakia/detail/mapreduce_traits.hpp>
#include <sakia/detail/mapreduce_values.hpp>
#include <sakia/function.hpp>
#include <sakia/rule.hpp>

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

namespace sakia {

/// Base of a job whose `map` emits values of type `V`: a number, a string, or what msgpack encodes.
/// Each invocation makes its own job, from its `Context&` if there is such a constructor. A job has
///
///     void map(const Object& line, Emit& emit);
///     void reduce(std::string_view key, std::vector<V>& values, std::string& out);
///
/// and may have
///
///     V combine(V earlier, V later);                                   // must be associative
///     bool sorts_before(const V& a, const V& b);                       // a strict weak order
///     std::size_t partition(std::string_view key, std::size_t count);  // below `count`
///     std::size_t cut(std::string_view input, std::size_t at);         // `at` or more
///     static constexpr bool reads_text;
///
/// `reduce` may take its values as a `ValueStream<V>&`, and write to a `TextWriter&`. Or it writes
/// to a `PairWriter<T>&`, for a later job with `map(std::string_view key, T value, Emit& emit)`.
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

/// Base of one side of a join. It has a `map`, and may have a constructor, `combine`,
/// `sorts_before`, `cut` and `reads_text`, all as a job does.
template <class V>
struct JoinSide {
  using Value = V;
  using Emit = Emitter<V>;

  std::size_t chunk_size = 0;  ///< The bytes for one map invocation. 0: by the side's size.
};

/// Base of a job that joins two `JoinSide`s. For each key that either side has, it gets
///
///     void reduce(std::string_view key, std::vector<Left::Value>& left,
///                 std::vector<Right::Value>& right, std::string& out);
///
/// or any other form of a job's `reduce`. It may have a constructor and `partition`. Unless
/// `add_mapreduce` is given the input of each side, it tells the request's inputs apart with
///
///     bool is_left(const Object& input);
template <class Left, class Right>
struct MapReduceJoin : detail::mapreduce::JoinOf<Left, Right> {
  /// The bucket that gets the result, in pieces. Empty: it is the request's result.
  static constexpr std::string_view output{};

  std::size_t partitions = 0;  ///< The most reduce invocations. 0: by the inputs' size.
};

/// A job's functions in a `Workflow`, for their triggers and settings.
template <class Function>
struct MapReduceFunctions {
  Function split;
  Function map;
  Function reduce;
  Function merge;
};

/// The same for a job that writes pairs with values of the type `T`. Give it to later jobs.
template <class Function, class T>
struct [[nodiscard]] MapReducePairs {
  using PairValue = T;

  Function split;
  Function map;
  Function reduce;
  std::string bucket;  ///< Holds the pairs.
};

/// Either of those, for a join that was given the input of each side.
template <class Functions>
struct MapReduceJoinFunctions : Functions {
  decltype(Functions::split) split_left;
  decltype(Functions::split) split_right;
};

#pragma GCC visibility push(hidden)
namespace detail::mapreduce {

template <class Job, auto Split, class Workflow>
auto add_stages(Workflow& workflow, const std::string& name) {
  auto split = workflow.template function<Split>(name + "_split");
  auto map = workflow.template function<&Stages<Job>::map>(name + "_map");
  auto reduce = workflow.template function<&Stages<Job>::reduce>(name + "_reduce");
  const std::string results = name + "_results";
  split.sends(name + "_chunks");
  map.on(name + "_chunks").sends(name + "_shuffle");
  reduce.on(name + "_shuffle", dynamic_group()).sends(results);
  if constexpr (JobTraits<Job>::gives_pairs) {
    using Pairs = MapReducePairs<decltype(split), typename JobTraits<Job>::Given>;
    return Pairs{split, map, reduce, results};
  } else {
    auto merge = workflow.template function<&Stages<Job>::merge>(name + "_merge");
    merge.on(results, dynamic_group());
    if (const std::string_view output{Job::output}; !output.empty()) merge.sends(output);
    return MapReduceFunctions<decltype(split)>{split, map, reduce, merge};
  }
}

/// Runs `split` on all of `input`, which must be what the mapper takes.
template <class Mapper, class Function, class Input>
void connect(Function split, const Input& input) {
  using Taken = typename MapperTraits<Mapper>::Taken;
  if constexpr (std::convertible_to<Input, std::string_view>) {
    static_assert(
        !MapperTraits<Mapper>::takes_pairs,
        "map takes pairs, so its input is what add_mapreduce returned for an earlier job");
    split.on(std::string_view{input}, dynamic_group());
  } else {
    static_assert(
        requires { typename Input::PairValue; },
        "an input is a bucket's name, or an earlier job that writes to a PairWriter");
    using Given = typename Input::PairValue;
    static_assert(std::is_same_v<Given, Taken> || (is_text<Given> && is_text<Taken>),
                  "after a job that writes to a PairWriter<T>, map takes "
                  "(std::string_view key, T value, Emit& emit), with the same T");
    split.on(input.bucket, dynamic_group());
  }
}

}  // namespace detail::mapreduce

/// Adds a job's functions and triggers to a `Workflow`. `NAME_split` takes the job's inputs.
template <class Job, class Workflow>
auto add_mapreduce(Workflow& workflow, const std::string& name) {
  static_assert(!detail::mapreduce::JobTraits<Job>::takes_pairs,
                "map takes pairs, so add_mapreduce needs the earlier job as a further argument");
  return detail::mapreduce::add_stages<Job, &detail::Stages<Job>::split>(workflow, name);
}

/// The same for a job whose input is an earlier job's pairs, or the files in the bucket of that
/// name.
template <class Job, class Workflow, class Input>
auto add_mapreduce(Workflow& workflow, const std::string& name, const Input& input) {
  using Traits = detail::mapreduce::JobTraits<Job>;
  static_assert(!Traits::is_join || !Traits::takes_pairs, "give the join an input for each side");
  auto job = detail::mapreduce::add_stages<Job, &detail::Stages<Job>::split>(workflow, name);
  detail::mapreduce::connect<typename Traits::Left>(job.split, input);
  return job;
}

/// The same for a join, with such an input for each side.
template <class Job, class Workflow, class LeftInput, class RightInput>
auto add_mapreduce(Workflow& workflow, const std::string& name, const LeftInput& left,
                   const RightInput& right) {
  using Traits = detail::mapreduce::JobTraits<Job>;
  using Stages = detail::Stages<Job>;
  static_assert(Traits::is_join, "only a MapReduceJoin has two inputs");
  const std::string sides = name + "_sides";
  auto job = detail::mapreduce::add_stages<Job, &Stages::gather_sides>(workflow, name);
  job.split.on(sides, dynamic_group());
  MapReduceJoinFunctions<decltype(job)> join{
      job, workflow.template function<&Stages::template split_side<false>>(name + "_split_left"),
      workflow.template function<&Stages::template split_side<true>>(name + "_split_right")};
  detail::mapreduce::connect<typename Traits::Left>(join.split_left.sends(sides), left);
  detail::mapreduce::connect<typename Traits::Right>(join.split_right.sends(sides), right);
  return join;
}
#pragma GCC visibility pop

}  // namespace sakia

/// Defines a job's functions for a manifest: `name_split`, `name_map`, `name_reduce`, `name_merge`.
#define SAKIA_MAPREDUCE(name, ...)                                                          \
  SAKIA_FUNCTION(name##_split, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::split(ctx); }   \
  SAKIA_FUNCTION(name##_map, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::map(ctx); }       \
  SAKIA_FUNCTION(name##_reduce, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::reduce(ctx); } \
  SAKIA_FUNCTION(name##_merge, ctx) { ::sakia::detail::Stages<__VA_ARGS__>::merge(ctx); }   \
  static_assert(!::sakia::detail::mapreduce::JobTraits<__VA_ARGS__>::takes_pairs &&         \
                    !::sakia::detail::mapreduce::JobTraits<__VA_ARGS__>::gives_pairs,       \
                "chain jobs with add_mapreduce, which checks the types of their pairs")
