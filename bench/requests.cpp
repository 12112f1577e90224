// Trivial requests from one thread of an embedding program.
#include <sakia/workflow.hpp>
#include "support.hpp"

#include <deque>
#include <stdexcept>

namespace {

void check(const sakia::Future& future) {
  if (future.get().text() != "ping") throw std::runtime_error{"a wrong result"};
}

/// Reads every result, with at most `window` requests in flight.
double requests_per_second(const sakia::App& app, std::size_t window) {
  constexpr std::size_t count = 300'000;
  return count / bench::seconds([&] {
           std::deque<sakia::Future> futures;
           for (std::size_t i = 0; i < count; ++i) {
             futures.push_back(app.call("ping"));
             if (futures.size() < window) continue;
             check(futures.front());
             futures.pop_front();
           }
           for (const sakia::Future& future : futures) check(future);
         });
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  sakia::Workflow flow{"requests"};
  flow.function("echo", [](sakia::Context& ctx) { ctx.reply(ctx.input()); });
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);

  bench::report("trivial requests, 1,000 in flight",
                bench::median_of(5, [&] { return requests_per_second(app, 1000); }), "/s",
                {.at_least = 500'000});

  std::vector<double> latencies(20'000);
  for (double& latency : latencies)
    latency = 1e6 * bench::seconds([&] { check(app.call("ping")); });
  bench::report("call and result, p50", bench::percentile(latencies, 0.5), "us");
  bench::report("call and result, p99", bench::percentile(latencies, 0.99), "us");
}
