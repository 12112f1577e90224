#include <sakia/function.hpp>

#include <string>

namespace {

/// Each hop makes a new object in the store, whose key counts the hops that are left.
void hop(sakia::Context& ctx, std::string_view bucket) {
  const sakia::Object& in = ctx.input();
  const long left = std::stol(std::string{in.key().empty() ? in.text() : in.key()});
  if (left == 0) return ctx.reply("done");
  sakia::Buffer out = ctx.create(1024);
  std::fill(out.bytes().begin(), out.bytes().end(), std::byte{1});
  ctx.send(bucket, std::move(out), {.key = std::to_string(left - 1)});
}

}  // namespace

SAKIA_FUNCTION(echo, ctx) { ctx.reply(ctx.input()); }
SAKIA_FUNCTION(ping, ctx) { hop(ctx, "pongs"); }
SAKIA_FUNCTION(pong, ctx) { hop(ctx, "pings"); }
