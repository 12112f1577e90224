// The fault case of the Pheromone paper: a chain of four functions that sleep for 100 ms, each of
// which crashes one time in a hundred. The crash comes at the end of the sleep, the worst moment.
#include <sakia/workflow.hpp>

#include "support.hpp"

#include <csignal>
#include <mutex>
#include <random>
#include <thread>

using namespace std::chrono_literals;

namespace {

constexpr int length = 4;

void step(sakia::Context& ctx) {
  std::this_thread::sleep_for(100ms);
  const int position = std::stoi(std::string{ctx.function_name()});
  std::seed_seq seed{ctx.input().as<int>(), position, ctx.attempt()};
  std::mt19937 random{seed};
  if (std::bernoulli_distribution{0.01}(random)) std::raise(SIGKILL);
  if (position == length) return ctx.reply(ctx.input());
  ctx.send(std::to_string(position + 1), ctx.input());
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  sakia::Workflow flow{"crashes"};
  for (int position = 1; position <= length; ++position) {
    auto function = flow.function<step>(std::to_string(position));
    if (position > 1) function.on(std::to_string(position));
    if (position < length) function.sends(std::to_string(position + 1));
  }
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);

  // As many at a time as there are executors by default, so that none waits in the queue.
  constexpr int clients = 4;
  constexpr int requests = 300;
  std::vector<double> latencies(requests);
  {
    std::vector<std::jthread> threads;
    for (int client = 0; client < clients; ++client) {
      threads.emplace_back([&, client] {
        for (int i = client; i < requests; i += clients) {
          latencies[i] = 1e3 * bench::seconds([&] {
                           if (app.call(sakia::Input::value(i)).get().as<int>() != i) std::abort();
                         });
        }
      });
    }
  }
  bench::report("crashes in 300 requests", static_cast<double>(runtime.status().lost_executors), "",
                {.at_least = 4});
  bench::report("four 100 ms functions, p50", bench::percentile(latencies, 0.5), "ms");
  bench::report("four 100 ms functions, p99", bench::percentile(latencies, 0.99), "ms",
                {.at_most = 608});
}
