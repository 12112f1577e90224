// Where a pipeline's events come from. Not part of the API.
#pragma once

#include <sakia/detail/stream/plan.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/lines.hpp>
#include <sakia/object.hpp>
#include <sakia/stream_results.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::detail::stream {

/// More text than this is divided among executors. It is more than a source gives at once.
inline constexpr std::size_t chunk_size = 2 << 20;

/// The origin of events is the record that is being read.
class CurrentRecord final : public Origin {
 public:
  explicit CurrentRecord(Stage& stage) { stage.origin = this; }
  [[nodiscard]] std::string record() const override { return std::string{text}; }

  std::string_view text;
};

inline void push_lines(Stage& stage, std::span<const Object> texts) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";  // Files may have been joined.
  const Outlet<std::string_view> out{stage.inlets(stage.head())};
  CurrentRecord line{stage};
  for (const Object& text : texts) {
    for (LineReader lines{text.text()}; const auto next = lines.next();) {
      line.text = next->substr(next->starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
      const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
      if (!std::all_of(line.text.begin(), line.text.end(), is_blank)) out.push(line.text, no_time);
    }
  }
}

/// Cuts large texts between lines, with no copy, and puts small ones together.
inline void divide(Stage& stage, std::span<const Object> texts) {
  const std::string bucket = chunks_bucket(stage.head());
  std::uint64_t count = 0;
  std::string small;
  const auto send_small = [&] {
    if (!small.empty()) stage.ctx.send(bucket, small, {.key = ordinal(count++)});
    small.clear();
  };
  for (const Object& text : texts) {
    if (texts.size() > 1 && text.size() < chunk_size / 8) {
      small.append(text.text()).push_back('\n');
      if (small.size() >= chunk_size) send_small();
      continue;
    }
    send_small();
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
      end = after_line(text.text(), start + chunk_size);
      stage.ctx.send(bucket, text.slice(start, end - start), {.key = ordinal(count++)});
    }
  }
  send_small();
}

inline void start_at_lines(Stage& stage) {
  Context& ctx = stage.ctx;
  if (stage.plan.role == Role::read) {
    stage.key = ctx.input().key();
    return push_lines(stage, ctx.inputs());
  }
  std::vector<Object> texts;
  for (const Object& input : ctx.inputs()) {
    if (input.text().starts_with(R"({")")) {  // It needs no decoding, which is slow for one line.
      texts.push_back(input);
    } else {
      for (const Object& text : ctx.read_text(input)) texts.push_back(text);
    }
  }
  std::size_t size = 0;
  for (const Object& text : texts) size += text.size();
  size > chunk_size || stage.plan.always_divides ? divide(stage, texts) : push_lines(stage, texts);
}

inline void start_at_messages(Stage& stage) {
  const Outlet<Object> out{stage.inlets(stage.head())};
  CurrentRecord message{stage};
  for (const Object& input : stage.ctx.inputs()) {
    message.text = input.text();
    out.push(input, no_time);
  }
}

template <class Take>
void for_each_rejected(const Context& ctx, const Take& use) {
  Rejected rejected;
  for (const Object& input : ctx.inputs()) {
    for (std::string_view rest = input.text(); !rest.empty(); use(rejected)) take(rest, rejected);
  }
}

inline void start_at_rejected(Stage& stage) {
  const Outlet<Rejected> out{stage.inlets(stage.head())};
  CurrentRecord current{stage};
  for_each_rejected(stage.ctx, [&](const Rejected& rejected) {
    current.text = rejected.record;
    out.push(rejected, no_time);
  });
}

/// The start of a text, in whole characters and on one line.
inline std::string excerpt(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 500);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  std::string shown{text.substr(0, size)};
  for (char& letter : shown) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') letter = '?';
  }
  return size < text.size() ? shown + "..." : shown;
}

/// The function for rejected records that no step takes. It has a request of its own to fail.
inline void report_rejected(Context& ctx) {
  constexpr std::size_t most_shown = 10;
  std::size_t count = 0;
  std::string list;
  for_each_rejected(ctx, [&](const Rejected& rejected) {
    if (++count > most_shown) return;
    list.append("\n  ").append(rejected.step).append(": ").append(excerpt(rejected.cause));
    list.append(": ").append(excerpt(rejected.record));
  });
  throw Fatal{"the pipeline rejected " + std::to_string(count) +
              (count == 1 ? " record" : " records") +
              " and went on; take rejected() to handle them:" + list +
              (count > most_shown ? "\n  ..." : "")};
}

}  // namespace sakia::detail::stream
