#include <sakia/function.hpp>

#include <string>

namespace {

std::string step(sakia::Context& ctx, long number) {
  return std::to_string(2 * std::stol(std::string{ctx.input().text()}) + number);
}

}  // namespace

SAKIA_FUNCTION(first, ctx) { ctx.send("after_first", step(ctx, 1)); }
SAKIA_FUNCTION(second, ctx) { ctx.send("after_second", step(ctx, 2)); }
SAKIA_FUNCTION(third, ctx) { ctx.reply(step(ctx, 3)); }
