// Rounds of fill ▸ scatter ▸ many of take ▸ gather, and a chain of hop. Functions note where and
// when they ran, by a clock that all processes of one machine share.
#include <sakia/function.hpp>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <string>

namespace {

long number(sakia::Context& ctx, std::string_view name) {
  return std::stol(std::string{ctx.param(name).value_or("0")});
}

/// `NODE NANOSECONDS `.
std::string stamp() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  static const char* const node = std::getenv("TEST_NODE");
  return (node != nullptr ? node : "-") + (" " + std::to_string(now)) + " ";
}

/// Each round has other bytes, so that a stale copy shows.
std::byte filling_of(std::string_view round) { return static_cast<std::byte>(round.back()); }

sakia::Buffer filled(sakia::Context& ctx, long size, std::string_view round) {
  sakia::Buffer buffer = ctx.create(size);
  std::ranges::fill(buffer.bytes(), filling_of(round));
  return buffer;
}

void check(const sakia::Object& object, std::size_t size) {
  const auto bytes = object.bytes();
  const std::byte filling = filling_of(object.group());
  if (bytes.size() != size || bytes.front() != filling || bytes[size / 2] != filling ||
      bytes.back() != filling) {
    throw sakia::Fatal{"wrong bytes came"};
  }
}

}  // namespace

// An object's group is its round, and its key has the stamps so far.

SAKIA_FUNCTION(fill, ctx) {
  const std::string_view round = ctx.input().text();
  sakia::Buffer bytes = filled(ctx, number(ctx, "out"), round);
  ctx.send("filled", std::move(bytes), {.key = stamp(), .group = round});
}

/// The first `decoys` get no bytes, and only take up this node's executors.
SAKIA_FUNCTION(scatter, ctx) {
  const sakia::Object& in = ctx.input();
  const long width = number(ctx, "width");
  const long decoys = number(ctx, "decoys");
  ctx.expect("taken", width);
  for (long i = 0; i < width; ++i) {
    if (i < decoys) {
      ctx.send("parts", "", {.key = in.key(), .group = in.group()});
    } else {
      ctx.send("parts", in, {.key = in.key(), .group = in.group()});
    }
  }
}

SAKIA_FUNCTION(take, ctx) {
  const std::string started = stamp();
  const sakia::Object& in = ctx.input();
  if (in.size() > 0) check(in, number(ctx, "out"));
  sakia::Buffer bytes = filled(ctx, number(ctx, "back"), in.group());
  const std::string key = std::string{in.key()} + started + stamp() + std::to_string(in.size());
  ctx.send("taken", std::move(bytes), {.key = key, .group = in.group()});
}

/// Replies with a line: its own stamp, and after a comma each, the keys of its inputs.
SAKIA_FUNCTION(gather, ctx) {
  std::string line = stamp();
  for (const sakia::Object& in : ctx.inputs()) {
    check(in, number(ctx, "back"));
    line += "," + std::string{in.key()};
  }
  const long round = std::stol(std::string{ctx.input().group()});
  ctx.reply(line + "\n", {.key = sakia::ordinal(round)});
  if (round + 1 < number(ctx, "rounds")) ctx.send("rounds", std::to_string(round + 1));
}

/// Its input counts the hops that are left. The first and the last reply with their stamps.
SAKIA_FUNCTION(hop, ctx) {
  const long left = std::stol(std::string{ctx.input().text()});
  if (left == 0 || ctx.input().key() != "k") ctx.reply(stamp());
  if (left > 0) ctx.send(*ctx.param("through"), std::to_string(left - 1), {.key = "k"});
}
