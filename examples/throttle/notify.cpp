#include <sakia/function.hpp>

#include <string>

SAKIA_FUNCTION(submit, ctx) {
  for (const auto& name : ctx.inputs()) ctx.send("notices", name, {.key = name.text()});
}

SAKIA_FUNCTION(notify, ctx) {
  ctx.reply("notified " + std::string{ctx.input().text()} + "\n", {.key = ctx.input().key()});
}
