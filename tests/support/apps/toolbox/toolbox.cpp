// Functions for tests of the command. Each input of `obey` is an order, such as "sleep 100".
#include <sakia/function.hpp>

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

std::string working_directory() {
  std::string path(4096, '\0');
  return ::getcwd(path.data(), path.size());
}

void carry_out(std::string_view order, sakia::Context& ctx) {
  const std::string_view verb = order.substr(0, order.find(' '));
  const std::string rest{order.substr(std::min(verb.size() + 1, order.size()))};
  const auto say = [&](std::string_view text) { ctx.reply(std::string{text} + "\n"); };
  if (verb == "fail") throw sakia::Fatal{"told to fail: " + rest};
  if (verb == "sleep") {
    std::fputs("asleep\n", stderr);
    ::usleep(std::stoul(rest) * 1000);
    return say("slept " + rest);
  }
  if (verb == "fill") {
    sakia::Buffer buffer = ctx.create(std::stoul(rest));
    std::memset(buffer.bytes().data(), 'x', buffer.size());
    return ctx.reply(std::move(buffer));
  }
  if (verb == "singles" || verb == "window") return ctx.send(verb, rest);
  if (verb == "keep") return ctx.send("kept", rest, {.persist = true});
  if (verb == "load") return say(ctx.load("kept", "").value_or(sakia::Object{}).text());
  if (verb == "param") return say(ctx.param(rest).value_or("unset"));
  if (verb == "env") return say(std::getenv(rest.c_str()));
  if (verb == "cwd") return say(working_directory());
  say(order);
}

}  // namespace

SAKIA_FUNCTION(obey, ctx) {
  for (const sakia::Object& input : ctx.inputs()) carry_out(input.text(), ctx);
}

SAKIA_FUNCTION(obey_later, ctx) { sakia_function_obey(ctx); }

SAKIA_FUNCTION(describe, ctx) {
  for (const sakia::Object& input : ctx.inputs()) {
    ctx.reply("<" + std::string{input.key()} + ">");
    ctx.reply(input);
  }
}
