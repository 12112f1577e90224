// How small a task may be, by Task Bench's measure, and how overhead grows with a workflow's size.
#include <sakia/workflow.hpp>
#include "support.hpp"

#include <sched.h>

#include <stdexcept>

namespace {

constexpr int steps = 400;

std::string bucket_of(int column, int step) {
  // A neighbour can be one step ahead, and no more.
  return std::to_string(column) + (step % 2 == 0 ? " even" : " odd");
}

/// The columns that one exchanges objects with.
std::vector<int> neighbours_of(int column, int width, int reach) {
  std::vector<int> all;
  for (int other = std::max(column - reach, 0); other <= std::min(column + reach, width - 1);
       ++other) {
    all.push_back(other);
  }
  return all;
}

/// Work that only a core can do, so that time spent waiting for one does not count as useful.
void compute(long rounds) {
  std::uint64_t value = 1;
  for (long i = 0; i < rounds; ++i) {
    value = value * 6364136223846793005U + 1;
    asm volatile("" : "+r"(value));
  }
}

struct Token {
  int step = 0;
  int width = 0;
  int reach = 0;
  long rounds = 0;
  MSGPACK_DEFINE(step, width, reach, rounds);
};

void pass_token(sakia::Context& ctx, int column, const Token& token) {
  for (const int other : neighbours_of(column, token.width, token.reach)) {
    ctx.send_value(bucket_of(other, token.step), token, {.key = std::to_string(column)});
  }
}

void start_graph(sakia::Context& ctx) {
  const auto token = ctx.input().as<Token>();
  for (int column = 0; column < token.width; ++column) pass_token(ctx, column, token);
}

void task(sakia::Context& ctx) {
  auto token = ctx.input().as<Token>();
  compute(token.rounds);
  if (++token.step == steps) return ctx.reply("x");
  pass_token(ctx, std::stoi(std::string{ctx.function_name()}), token);
}

sakia::App load_graph(sakia::Runtime& runtime, int width, int reach) {
  sakia::Workflow flow{"graph"};
  auto start = flow.function<start_graph>("start");
  for (int column = 0; column < width; ++column) {
    start.sends(bucket_of(column, 0));
    auto function = flow.function<task>(std::to_string(column));
    std::vector<std::string> keys;
    for (const int other : neighbours_of(column, width, reach)) {
      keys.push_back(std::to_string(other));
      function.sends(bucket_of(other, 0), bucket_of(other, 1));
    }
    for (const int step : {0, 1}) function.on(bucket_of(column, step), sakia::by_set(keys));
  }
  return runtime.load(flow);
}

/// The microseconds of the smallest task, of some that are 12% apart, that keeps half of all cores'
/// time useful. It stops at three in a row that do not.
double smallest_task(int cores, int width, int reach) {
  constexpr long many = 50'000'000;
  const double round =
      bench::median_of(3, [] { return bench::seconds([] { compute(many); }); }) / many;
  sakia::Runtime runtime;
  const sakia::App app = load_graph(runtime, width, reach);
  double smallest = std::numeric_limits<double>::infinity();
  int misses = 0;
  for (long rounds = std::lround(400e-6 / round); rounds > 0 && misses < 3;
       rounds = rounds * 8 / 9) {
    const double wall = bench::median_of(5, [&] {
      return bench::seconds([&] {
        const auto done = app.call(sakia::Input::value(Token{0, width, reach, rounds})).get();
        if (std::ssize(done.text()) != width) throw std::runtime_error{"a column did not end"};
      });
    });
    const double useful = round * static_cast<double>(rounds);
    misses = useful * steps * width < wall * cores / 2 ? misses + 1 : 0;
    if (misses == 0) smallest = 1e6 * useful;
  }
  return smallest;
}

void chain_link(sakia::Context& ctx) {
  const std::string next = std::to_string(std::stoi(std::string{ctx.function_name()}) + 1);
  next == ctx.input().text() ? ctx.reply(ctx.input()) : ctx.send(next, ctx.input());
}

/// So many different functions, one after the other or side by side. Microseconds for each.
double overhead_at(int count, bool is_chain) {
  sakia::Workflow flow{"scale"};
  if (!is_chain) {
    flow.function("start", [](sakia::Context& ctx) { ctx.send("all", ""); }).sends("all");
    flow.function("end",
                  [](sakia::Context& ctx) { ctx.reply(std::to_string(ctx.inputs().size())); })
        .on("done", sakia::dynamic_group());
  }
  for (int i = 0; i < count; ++i) {
    const std::string name = std::to_string(i);
    if (is_chain) {
      auto function = flow.function<chain_link>(name).sends(std::to_string(i + 1));
      if (i > 0) function.on(name);
    } else {
      flow.function(name, [](sakia::Context& ctx) { ctx.send("done", ""); })
          .on("all")
          .sends("done");
    }
  }
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);
  const std::string wanted = std::to_string(count);
  return 1e6 / count * bench::median_of(31, [&] {
           return bench::seconds([&] {
             if (app.call(wanted).get().text() != wanted)
               throw std::runtime_error{"a wrong result"};
           });
         });
}

void report_growth(const std::string& what, int count, bool is_chain) {
  const double few = overhead_at(count / 4, is_chain);
  const double many = overhead_at(count, is_chain);
  bench::report(what + ", for each", many, "us");
  bench::report("  against a quarter as many", many / few, "x", {.at_most = 1.5});
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  report_growth("a chain of 1,000 functions", 1000, true);
  report_growth("4,000 parallel functions", 4000, false);

  cpu_set_t usable;
  ::sched_getaffinity(0, sizeof usable, &usable);
  const int cores = CPU_COUNT(&usable);
  const bench::Target small{.at_most = 20};
  // On two columns the patterns are the same, so there are also two for each core.
  for (const int width : {cores, 2 * cores}) {
    const std::string columns = ", " + std::to_string(width) + " columns";
    bench::report("smallest task: stencil" + columns, smallest_task(cores, width, 1), "us", small);
    if (width <= 2) continue;
    bench::report("smallest task: all-to-all" + columns, smallest_task(cores, width, width), "us",
                  small);
  }
}
