// fib(20) as recursive child requests: what a child costs, and whether the sum stays exact while
// executors are killed.
#include <sakia/workflow.hpp>

#include "support.hpp"

#include <csignal>
#include <cstdlib>
#include <functional>
#include <string_view>

namespace {

constexpr int n = 20;
constexpr int expected = 6765;
constexpr double children = 21'890;

void fib(sakia::Context& ctx) {
  const int of = ctx.input().as<int>();
  if (of < 2) return ctx.reply_value(of);
  ctx.call_value(ctx.function_name(), of - 1, {.reply_to = "parts"});
  ctx.call_value(ctx.function_name(), of - 2, {.reply_to = "parts"});
}

/// One first attempt in 200 kills its executor, after it has made its calls.
void crashing_fib(sakia::Context& ctx) {
  fib(ctx);
  const std::size_t lot = std::hash<std::string_view>{}(ctx.request_id());
  if (ctx.attempt() == 1 && lot % 200 == 0) std::raise(SIGKILL);
}

void add(sakia::Context& ctx) {
  int sum = 0;
  for (const sakia::Object& part : ctx.inputs()) sum += part.as<int>();
  ctx.reply_value(sum);
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  sakia::Workflow flow{"children"};
  flow.function<fib>("fib").sends("parts");
  flow.function<crashing_fib>("crashing_fib").sends("parts");
  flow.function<add>("add").on("parts", sakia::dynamic_group());
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);
  const auto microseconds_a_child = [&](const char* entry) {
    return 1e6 / children * bench::seconds([&] {
             const sakia::Result sum = app.call(sakia::Input::value(n), {.entry = entry}).get();
             if (sum.as<int>() != expected) std::abort();
           });
  };

  bench::report("fib(20), for each child request",
                bench::median_of(7, [&] { return microseconds_a_child("fib"); }), "us",
                {.at_most = 20});
  bench::report("the same, and exact, while executors are killed",
                microseconds_a_child("crashing_fib"), "us");
  bench::report("executors killed meanwhile", static_cast<double>(runtime.status().lost_executors),
                "", {.at_least = 50});
}
