// What the members of a job, or of one side of a join, say about it.
#pragma once

#include <sakia/detail/mapreduce_emitter.hpp>
#include <sakia/detail/mapreduce_output.hpp>
#include <sakia/detail/mapreduce_values.hpp>
#include <sakia/object.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace sakia::detail::mapreduce {

template <class... Parameters>
using TypeList = std::type_identity<std::tuple<std::remove_cvref_t<Parameters>...>>;

template <class Result, class... Parameters>
TypeList<Parameters...> parameters_of(Result (*)(Parameters...));
template <class Result, class Class, class... Parameters>
TypeList<Parameters...> parameters_of(Result (Class::*)(Parameters...));
template <class Result, class Class, class... Parameters>
TypeList<Parameters...> parameters_of(Result (Class::*)(Parameters...) const);

/// Stands for the type of a job's pairs where it takes or gives files or text.
struct NoPairs {};

enum class Reading { text, text_or_binary, bytes };

/// Of a job that is no join, or of one side of a join.
template <class Mapper>
struct MapperTraits {
  using Value = typename Mapper::Value;

  // By name alone, so that a wrong signature is an error and not a member ignored.
  static constexpr bool has_cut = requires { &Mapper::cut; };
  static constexpr bool has_combine = requires { &Mapper::combine; };
  static constexpr bool has_order = requires { &Mapper::sorts_before; };

  static_assert(!has_combine || !std::is_same_v<Value, std::string_view>,
                "combine keeps values, which must own their bytes; use std::string");

  static constexpr Reading reading = [] {
    if constexpr (requires { &Mapper::reads_text; }) {
      return Mapper::reads_text ? Reading::text : Reading::bytes;
    } else {
      return has_cut ? Reading::text_or_binary : Reading::text;
    }
  }();

  static auto find_taken() {
    if constexpr (requires(Mapper & mapper, Emitter<Value> & emit) {
                    mapper.map(Object{}, emit);
                  }) {
      return std::type_identity<NoPairs>{};
    } else {
      using Parameters = typename decltype(parameters_of(&Mapper::map))::type;
      static_assert(std::tuple_size_v<Parameters> == 3,
                    "map takes (const sakia::Object& line, Emit& emit), or an earlier job's pair "
                    "as (std::string_view key, T value, Emit& emit)");
      return std::tuple_element<1, Parameters>{};
    }
  }

  /// The type of the values in the pairs that `map` takes.
  using Taken = typename decltype(find_taken())::type;
  static constexpr bool takes_pairs = !std::is_same_v<Taken, NoPairs>;
};

/// What a join derives from.
template <class LeftMapper, class RightMapper>
struct JoinOf {};

template <class Job, class Left, class Right>
TypeList<Left, Right> mappers_of(const JoinOf<Left, Right>*);
template <class Job>
TypeList<Job> mappers_of(const void*);

template <class Output>
struct PairsIn : std::type_identity<NoPairs> {};
template <class Value>
struct PairsIn<PairWriter<Value>> : std::type_identity<Value> {};

template <class Job>
struct JobTraits {
  using Mappers = typename decltype(mappers_of<Job>(static_cast<const Job*>(nullptr)))::type;
  static constexpr std::size_t sides = std::tuple_size_v<Mappers>;
  static constexpr bool is_join = sides == 2;
  /// Both are the job itself, unless it is a join.
  using Left = std::tuple_element_t<0, Mappers>;
  using Right = std::tuple_element_t<sides - 1, Mappers>;

  static constexpr bool has_partition = requires { &Job::partition; };

  static auto find_parameters() {
    using Values = std::vector<typename Left::Value>;
    if constexpr (requires(Job & job, std::string_view key, Values & values, std::string & out) {
                    job.reduce(key, values, out);
                  }) {
      return TypeList<std::string_view, Values, std::string>{};
    } else {
      return decltype(parameters_of(&Job::reduce)){};
    }
  }

  /// Those of `reduce`.
  using Parameters = typename decltype(find_parameters())::type;
  static_assert(std::tuple_size_v<Parameters> == sides + 2,
                "reduce takes the key, its values (in a join, those of each side), and the output");

  template <std::size_t Side>
  static constexpr bool streams =
      std::is_same_v<std::tuple_element_t<Side + 1, Parameters>,
                     ValueStream<typename std::tuple_element_t<Side, Mappers>::Value>>;

  using Output = std::tuple_element_t<sides + 1, Parameters>;
  /// The type of the values in the pairs that `reduce` writes.
  using Given = typename PairsIn<Output>::type;
  static constexpr bool gives_pairs = !std::is_same_v<Given, NoPairs>;
  static constexpr bool takes_pairs =
      MapperTraits<Left>::takes_pairs || MapperTraits<Right>::takes_pairs;
};

}  // namespace sakia::detail::mapreduce
