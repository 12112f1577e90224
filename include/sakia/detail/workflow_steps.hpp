// The bodies of the functions that run a workflow as a step, in an executor. Not part of the API.
//
// The workflow runs as a child request, so its sets, joins and groups are its own. A child has one
// input, which has no event time. So other inputs go as a list, with a key, a group, an event time
// and the bytes for each, to `spread_inputs`, which gives them to the workflow's entry.
#pragma once

#include <sakia/array.hpp>
#include <sakia/detail/flow_codec.hpp>
#include <sakia/detail/flow_steps.hpp>
#include <sakia/function.hpp>
#include <sakia/value.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sakia::detail {

inline void call_with_list(Context& ctx, std::string_view spreader, const Elements& elements,
                           const ChildOptions& options) {
  Array<char> list{ctx, list_size(elements)};
  write_list(elements, list.begin());
  ctx.call(spreader, list.release(), options);
}

/// The child's entry. Its bucket has its name. The number is 1 if its input is no list.
inline void spread_inputs(Context& ctx) {
  const std::string_view bucket = ctx.function_name();
  const Object& whole = ctx.input();
  if (StepCall{ctx, /*is_entry=*/true}.number() == 1) {
    ctx.send(bucket, whole);
    return ctx.expect(bucket, 1);
  }
  const Elements list = read_list(whole.text());
  for (std::size_t i = 0; i + 3 < list.size(); i += 4) {
    SendOptions labels{.key = list[i], .group = list[i + 1]};
    if (!list[i + 2].empty()) labels.event_time = Duration{decode<std::int64_t>(list[i + 2])};
    const std::string_view bytes = list[i + 3];
    const auto offset = static_cast<std::size_t>(bytes.data() - whole.text().data());
    ctx.send(bucket, whole.slice(offset, bytes.size()), labels);
  }
  ctx.expect(bucket, list.size() / 4);
}

/// A step of a `Workflow`. Its constants are the two entries, and the two buckets of the call.
inline void call_from_workflow(Context& ctx) {
  StepCall call{ctx, /*is_entry=*/true};
  const auto text = [&call](std::size_t index) { return call.argument<std::string_view>(index); };
  ChildOptions options{.reply_to = text(2), .on_failure = text(3)};
  if (!ctx.inputs().empty()) {
    options.key = ctx.input().key();
    options.group = ctx.input().group();
  }
  if (ctx.inputs().size() == 1 && !ctx.input().event_time()) {
    return ctx.call(text(0), ctx.input(), options);
  }
  Temporaries temporaries;
  Elements elements;
  for (const Object& input : ctx.inputs()) {
    std::string_view time;
    if (const auto at = input.event_time()) {
      time = temporaries.keep(encode(std::int64_t{at->time_since_epoch().count()}));
    }
    elements.insert(elements.end(), {input.key(), input.group(), time, input.text()});
  }
  call_with_list(ctx, text(1), elements, options);
}

inline void reply_with_result(Context& ctx) { ctx.reply(ctx.input(), {.key = ctx.input().key()}); }

template <class T>
Object input_at_border(StepCall& call, std::size_t index, Temporaries& temporaries) {
  if constexpr (is_raw_at_border<T>) {
    return call.argument<Object>(index);
  } else {
    const std::string_view bytes = temporaries.keep(encode(call.argument<T>(index)));
    return Object{{{}, {}, to_abi(bytes), SAKIA_NO_EVENT_TIME, 0}};
  }
}

/// A step of a `Flow`. Two constants follow its arguments: the child's entry, and the bucket for
/// the result.
template <class... In>
void call_from_flow(Context& ctx) {
  constexpr std::size_t count = sizeof...(In);
  StepCall call{ctx};
  const auto spreader = call.argument<std::string_view>(count);
  const ChildOptions options{.reply_to = call.argument<std::string_view>(count + 1),
                             .group = call.pass()};
  [[maybe_unused]] Temporaries temporaries;
  [[maybe_unused]] std::size_t index = 0;
  if constexpr (count == 1) {
    ctx.call(spreader, input_at_border<In...>(call, 0, temporaries), options);
  } else {
    Elements elements;
    (elements.insert(elements.end(),
                     {"", "", "", input_at_border<In>(call, index++, temporaries).text()}),
     ...);
    call_with_list(ctx, spreader, elements, options);
  }
}

template <class Out>
void take_result(Context& ctx) {
  StepCall call{ctx};
  std::size_t next_input = 0;
  take_input<Out>(ctx, call, 0, call.pass(), next_input);
}

}  // namespace sakia::detail
