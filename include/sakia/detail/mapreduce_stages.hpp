// The functions of a job. Under the names `N_split`, `N_map`, `N_reduce` and `N_merge`, they talk
// through the buckets `N_chunks`, `N_shuffle` and `N_results`. A join whose sides come from buckets
// also has `N_split_left` and `N_split_right`, which send their chunks to `N_split` by `N_sides`.
#pragma once

#include <sakia/detail/mapreduce_chunks.hpp>
#include <sakia/detail/mapreduce_emitter.hpp>
#include <sakia/detail/mapreduce_output.hpp>
#include <sakia/detail/mapreduce_traits.hpp>
#include <sakia/detail/mapreduce_values.hpp>
#include <sakia/detail/runs.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/lines.hpp>
#include <sakia/object.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia::detail {

template <class Job>
class Stages {
 public:
  static void split(Context& ctx) {
    Job job = make<Job>(ctx);
    if constexpr (Traits::is_join) {
      const auto [left, right] = sides_of(ctx, job);
      ChunkSender send{ctx, job, mapreduce::total_size(left) + mapreduce::total_size(right)};
      divide(make<Left>(ctx), left, false, send);
      divide(make<Right>(ctx), right, true, send);
    } else {
      const std::vector<Object> inputs = read<Job>(ctx, ctx.inputs());
      ChunkSender send{ctx, job, mapreduce::total_size(inputs)};
      divide(job, inputs, false, send);
    }
  }

  /// Sends one side's chunks, each with a key of its side, its number, its kind and its input's
  /// key.
  template <bool IsRight>
  static void split_side(Context& ctx) {
    using Mapper = std::conditional_t<IsRight, Right, Left>;
    const std::string sides = bucket(ctx, IsRight ? "split_right" : "split_left", "sides");
    std::size_t count = 0;
    const auto send = [&](Context::Payload bytes, std::string_view key, ChunkKind kind) {
      std::string place = (IsRight ? "r" : "l") + ordinal(count++);
      place.append(kind.letter()).resize(place_size + 1, ' ');
      ctx.send(sides, bytes, {.key = place.append(key)});
    };
    divide(make<Mapper>(ctx), read<Mapper>(ctx, ctx.inputs()), IsRight, send);
  }

  /// Labels the chunks of both sides, now that their size in all is known.
  static void gather_sides(Context& ctx) {
    ChunkSender send{ctx, make<Job>(ctx), mapreduce::total_size(ctx.inputs())};
    std::string_view last_place;
    for (const Object& chunk : ctx.inputs()) {
      const std::string_view key = chunk.key();
      if (key.size() <= place_size) throw Fatal{"its input is not from a side of the join"};
      if (key.substr(0, place_size) == last_place) refuse_second_split();
      last_place = key.substr(0, place_size);
      send(chunk, key.substr(place_size + 1), ChunkKind::of(key[place_size]));
    }
  }

  static void map(Context& ctx) {
    Job job = make<Job>(ctx);
    const auto label = mapreduce::ChunkLabel::of(ctx.input());
    if constexpr (!Traits::is_join) {
      map_chunk(ctx, job, job, label);
    } else if (label.kind.is_right) {
      map_chunk(ctx, job, make<Right>(ctx), label);
    } else {
      map_chunk(ctx, job, make<Left>(ctx), label);
    }
  }

  static void reduce(Context& ctx) {
    Job job = make<Job>(ctx);
    mapreduce::PieceSender pieces{ctx, bucket(ctx, "reduce", "results"), results_key(ctx.input())};
    std::string text;
    if constexpr (Traits::is_join) {
      Left left_mapper = make<Left>(ctx);
      Right right_mapper = make<Right>(ctx);
      const auto runs = ctx.inputs();
      const auto lefts = static_cast<std::size_t>(std::ranges::count_if(
          runs, [](const Object& run) { return !run.key().starts_with(right_mark); }));
      mapreduce::KeyReader left{runs.first(lefts), order_of(left_mapper)};
      mapreduce::KeyReader right{runs.subspan(lefts), order_of(right_mapper)};
      while (!left.done() || !right.done()) {
        const bool is_left = right.done() || (!left.done() && left.next_key() < right.next_key());
        const std::string_view key = is_left ? left.next_key() : right.next_key();
        reduce_key(job, pieces, text, key, left.template take<Traits::template streams<0>>(key),
                   right.template take<Traits::template streams<1>>(key));
      }
    } else {
      for (mapreduce::KeyReader keys{ctx.inputs(), order_of(job)}; !keys.done();) {
        const std::string_view key = keys.next_key();
        reduce_key(job, pieces, text, key, keys.template take<Traits::template streams<0>>(key));
      }
    }
    pieces.send();  // Even if empty, so that the next function sees every split.
  }

  static void merge(Context& ctx) {
    if (ctx.input().key() != ctx.inputs().back().key()) refuse_second_split();
    std::string piece;
    std::size_t count = 0;
    for (RunMerger pairs{ctx.inputs()}; !pairs.done();) {
      piece.append(pairs.data());
      pairs.next();
      if (piece.size() < mapreduce::piece_size && !pairs.done()) continue;
      if (std::string_view{Job::output}.empty()) {
        ctx.reply(piece, {.key = ordinal(count++)});
      } else {
        ctx.send(Job::output, piece, {.key = ordinal(count++)});
      }
      piece.clear();
    }
  }

 private:
  using Traits = mapreduce::JobTraits<Job>;
  using Left = typename Traits::Left;
  using Right = typename Traits::Right;
  using ChunkKind = mapreduce::ChunkKind;
  template <class Mapper>
  using Of = mapreduce::MapperTraits<std::remove_reference_t<Mapper>>;

  /// Starts the keys of the right side's runs, which so come after the left side's.
  static constexpr std::string_view right_mark = "r";
  static constexpr std::size_t place_size = 21;  ///< Of a side's letter and an `ordinal`.

  /// Numbers the chunks, and starts their map invocations.
  class ChunkSender {
   public:
    ChunkSender(Context& ctx, const Job& job, std::size_t total_size)
        : ctx_{&ctx},
          bucket_{bucket(ctx, "split", "chunks")},
          // It does not depend on the machine, so that a job gives the same result on any.
          label_{.partitions = job.partitions != 0 ? job.partitions
                                                   : std::clamp<std::size_t>(
                                                         total_size / (4 * mapreduce::mib), 1, 256),
                 .split = std::string{ctx.invocation_id()}} {}

    void operator()(Context::Payload bytes, std::string_view key, ChunkKind kind) {
      label_.kind = kind;
      ctx_->send(bucket_, bytes, {.key = key, .group = label_.text()});
      ++label_.number;
    }

   private:
    Context* ctx_;
    std::string bucket_;
    mapreduce::ChunkLabel label_;
  };

  template <class Class>
  static Class make(Context& ctx) {
    if constexpr (std::is_constructible_v<Class, Context&>) {
      return Class(ctx);
    } else {
      return Class{};
    }
  }

  /// The job's bucket for `role`, as seen from the function for `stage`.
  static std::string bucket(const Context& ctx, std::string_view stage, std::string_view role) {
    const std::string_view name = ctx.function_name();
    if (!name.ends_with(stage)) throw Fatal{"its name must end in _" + std::string{stage}};
    return std::string{name.substr(0, name.size() - stage.size())}.append(role);
  }

  /// Each split draws its own partitions, so a key would have been reduced once for each.
  [[noreturn]] static void refuse_second_split() {
    throw Fatal{
        "a job's split function ran more than once; give it all its inputs together, "
        "as a dynamic_group trigger does with objects of one group"};
  }

  /// The ID of the split. For pairs, the partition follows, which puts them in a fixed order.
  static std::string results_key(const Object& run) {
    const std::string_view group = run.group();
    std::string key{group.substr(group.find('/') + 1)};
    if (Traits::gives_pairs && !key.empty()) key += "/" + ordinal(std::stoull(std::string{group}));
    return key;
  }

  template <class Mapper>
  static std::vector<Object> read(const Context& ctx, std::span<const Object> inputs) {
    if constexpr (Of<Mapper>::takes_pairs) {
      const auto split_of = [](const Object& piece) {
        return piece.key().substr(0, piece.key().rfind('/'));
      };
      if (!inputs.empty() && split_of(inputs.front()) != split_of(inputs.back())) {
        refuse_second_split();
      }
    } else if constexpr (Of<Mapper>::reading != mapreduce::Reading::bytes) {
      std::vector<Object> all;
      all.reserve(inputs.size());
      for (const Object& input : inputs) {
        const std::vector<Object> texts =
            ctx.read_text(input, Of<Mapper>::reading == mapreduce::Reading::text_or_binary);
        all.insert(all.end(), texts.begin(), texts.end());
      }
      return all;
    }
    return {inputs.begin(), inputs.end()};
  }

  static std::pair<std::vector<Object>, std::vector<Object>> sides_of(Context& ctx, Job& job) {
    static_assert(
        requires { &Job::is_left; },
        "a join needs `bool is_left(const sakia::Object& input)`, unless add_mapreduce "
        "is given the input of each side");
    // Where both sides read alike, one archive may hold the files of both.
    constexpr bool reads_first = Of<Left>::reading == Of<Right>::reading;
    std::vector<Object> all{ctx.inputs().begin(), ctx.inputs().end()};
    if (reads_first) all = read<Left>(ctx, all);
    std::vector<Object> left;
    std::vector<Object> right;
    for (const Object& input : all) (job.is_left(input) ? left : right).push_back(input);
    if (reads_first) return {std::move(left), std::move(right)};
    return {read<Left>(ctx, left), read<Right>(ctx, right)};
  }

  template <class Mapper, class Send>
  static void divide(Mapper&& mapper, std::span<const Object> inputs, bool is_right, Send& send) {
    const std::size_t chunk_size =
        mapper.chunk_size != 0
            ? mapper.chunk_size
            : std::clamp(mapreduce::total_size(inputs) / 8, mapreduce::mib, 32 * mapreduce::mib);
    mapreduce::make_chunks(
        inputs, chunk_size,
        [&](std::string_view input, std::size_t start, std::size_t at) {
          return Of<Mapper>::takes_pairs ? mapreduce::after_pair(input, start, at)
                                         : cut(mapper, input, at);
        },
        [&](Context::Payload bytes, std::string_view key, bool is_packed) {
          send(bytes, key, ChunkKind{is_right, is_packed});
        });
  }

  template <class Mapper>
  static std::size_t cut(Mapper& mapper, std::string_view input, std::size_t at) {
    if constexpr (Of<Mapper>::has_cut) {
      const std::size_t end = mapper.cut(input, at);
      if (end < at) {
        throw Fatal{"cut() was asked for a place at or after " + std::to_string(at) + " and gave " +
                    std::to_string(end)};
      }
      return std::min(end, input.size());
    } else {
      return after_line(input, at - 1);
    }
  }

  template <class Mapper>
  static void map_chunk(Context& ctx, Job& job, Mapper&& mapper,
                        const mapreduce::ChunkLabel& label) {
    const std::string shuffle = bucket(ctx, "map", "shuffle");
    // It keeps values in the order of the inputs.
    const std::string key =
        std::string{label.kind.is_right ? right_mark : ""} + ordinal(label.number);
    Emitter<typename Of<Mapper>::Value> emit{
        combiner_of(mapper), order_of(mapper),
        [&](std::string_view of) { return partition(job, of, label.partitions); },
        [&](std::size_t number, std::string_view run) {
          const std::string group = std::to_string(number) + "/" + label.split;
          ctx.send(shuffle, run, {.key = key, .group = group});
        }};
    mapreduce::for_each_part(ctx.input(), label.kind,
                             [&](const Object& part) { map_part(mapper, part, emit); });
    emit.flush();
  }

  template <class Mapper, class Emit>
  static void map_part(Mapper& mapper, const Object& part, Emit& emit) {
    if constexpr (Of<Mapper>::takes_pairs) {
      for (std::string_view rest = part.text(); !rest.empty();) {
        const std::string_view key = take_field(rest);
        mapper.map(key, take_value<typename Of<Mapper>::Taken>(rest), emit);
      }
    } else if constexpr (Of<Mapper>::has_cut) {
      mapper.map(part, emit);
    } else {
      for (LineReader lines{part.text()}; const auto line = lines.next();) {
        mapper.map(part.slice(line->data() - part.text().data(), line->size()), emit);
      }
    }
  }

  /// `text` is empty before and after. It only keeps its memory from key to key.
  template <class... Values>
  static void reduce_key(Job& job, mapreduce::PieceSender& pieces, std::string& text,
                         std::string_view key, Values&... values) {
    if constexpr (Traits::gives_pairs) {
      typename Traits::Output out{pieces};
      job.reduce(key, values..., out);
    } else {
      TextWriter out{pieces, key, text};
      if constexpr (std::is_same_v<typename Traits::Output, TextWriter>) {
        job.reduce(key, values..., out);
      } else {
        job.reduce(key, values..., text);
      }
      out.flush();
    }
  }

  template <class Mapper, class Value = typename Mapper::Value>
  static std::function<Value(Value, Value)> combiner_of(Mapper& mapper) {
    if constexpr (Of<Mapper>::has_combine) {
      return [&](Value a, Value b) -> Value { return mapper.combine(std::move(a), std::move(b)); };
    } else {
      return {};
    }
  }

  template <class Mapper, class Value = typename Mapper::Value>
  static mapreduce::ValueOrder<Value> order_of(Mapper& mapper) {
    if constexpr (Of<Mapper>::has_order) {
      return [&](const Value& a, const Value& b) -> bool { return mapper.sorts_before(a, b); };
    } else {
      return {};
    }
  }

  static std::size_t partition(Job& job, std::string_view key, std::size_t count) {
    if constexpr (Traits::has_partition) {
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

}  // namespace sakia::detail
