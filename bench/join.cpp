// How `dynamic_join` scales, from 100,000 objects to a million.
#include <sakia/workflow.hpp>
#include "support.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

namespace {

constexpr sakia::Bucket<std::uint64_t> parts{"parts"};

struct Cost {
  double seconds = 0;
  double mebibytes = 0;  ///< The node's peak resident memory, plus the largest executor's.
};

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void scatter(sakia::Context& ctx, std::uint64_t count) {
  const bool by_keys = ctx.param("by") == "keys";
  // Keys come out of order, so that the join has to sort them.
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t n = i * 7919 % count;
    ctx.send(parts, n, {.key = sakia::ordinal(n)});
  }
  if (by_keys) {
    std::vector<std::string> keys;
    for (std::uint64_t n = 0; n < count; ++n) keys.push_back(sakia::ordinal(n));
    ctx.expect(parts, keys);
  } else {
    ctx.expect(parts, count);
  }
  ctx.reply_value(peak_mebibytes());
}

void gather(sakia::Context& ctx, std::span<const std::uint64_t> all) {
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] != i) throw sakia::Fatal{"the inputs are out of order"};
  }
  ctx.reply_value(peak_mebibytes());
  ctx.reply_value(all.size());
}

Cost join(std::uint64_t count, const std::string& by) {
  sakia::Workflow flow{"join"};
  flow.function<scatter>("scatter").sends(parts);
  flow.function<gather>("gather").on(parts, sakia::dynamic_join());
  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);

  std::optional<sakia::Result> result;
  const double seconds = bench::seconds([&] {
    result = app.call(sakia::Input::value(count), {.params = {{"by", by}}}).get();
  });
  const auto replies = result->replies();
  if (replies.back().as<std::uint64_t>() != count) throw std::runtime_error{"objects are missing"};
  return {seconds, peak_mebibytes() + std::max(replies[0].as<double>(), replies[1].as<double>())};
}

/// The medians of runs in processes of their own, since a peak cannot be reset.
Cost measure(std::uint64_t count, const std::string& by) {
  auto* const shared = static_cast<Cost*>(
      mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::vector<double> mebibytes;
  const double seconds = bench::median_of(5, [&] {
    if (fork() == 0) {
      *shared = join(count, by);
      _exit(0);
    }
    if (int status = 0; wait(&status) < 0 || status != 0) throw std::runtime_error{"a run failed"};
    mebibytes.push_back(shared->mebibytes);
    return shared->seconds;
  });
  munmap(shared, sizeof(Cost));

  const Cost cost{seconds, bench::percentile(mebibytes, 0.5)};
  const std::string name = "dynamic_join by " + by + " of " + std::to_string(count);
  bench::report(name + ", time", 1000 * cost.seconds, "ms");
  bench::report(name + ", peak memory", cost.mebibytes, "MiB");
  return cost;
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  for (const std::string by : {"count", "keys"}) {
    const Cost small = measure(100'000, by);
    const Cost large = measure(1'000'000, by);
    const std::string name = "dynamic_join by " + by + " of 10 times as many";
    bench::report(name + ", time", large.seconds / small.seconds, "x", {.at_most = 12});
    bench::report(name + ", peak memory", large.mebibytes / small.mebibytes, "x", {.at_most = 12});
  }
}
