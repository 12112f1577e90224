#include <sakia/function.hpp>

#include <chrono>
#include <thread>

/// Far slower than its calls come.
SAKIA_FUNCTION(work, ctx) {
  std::this_thread::sleep_for(std::chrono::milliseconds{100});
  ctx.reply(ctx.input());
}
