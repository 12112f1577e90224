// The cost of going from one function to the next, with the default settings.
#include <sakia/workflow.hpp>

#include "support.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <stdexcept>
#include <string>

namespace {

/// An object's group counts the hops that are left, so that its bytes can be passed on untouched.
void hop(sakia::Context& ctx, std::string_view bucket) {
  const long left = std::stol(std::string{ctx.input().group()});
  if (left == 0) return ctx.reply(std::to_string(ctx.input().size()));
  ctx.send(bucket, ctx.input(), {.key = "k", .group = std::to_string(left - 1)});
}

void fill(sakia::Context& ctx) {
  sakia::Buffer bytes = ctx.create(std::stoul(std::string{ctx.input().text()}));
  std::memset(bytes.bytes().data(), 1, bytes.size());
  ctx.send("filled", std::move(bytes));
}

/// Times the hops from inside, so that making the object is left out.
void start_clock(sakia::Context& ctx) {
  ctx.send_value("started", std::chrono::steady_clock::now().time_since_epoch().count());
  ctx.send("to_a", ctx.input(), {.key = "k", .group = *ctx.param("hops")});
}

void a(sakia::Context& ctx) {
  if (ctx.input().group() != "0") return hop(ctx, "to_b");
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  ctx.reply_value(std::pair{now - ctx.get("started", "")->as<long>(), ctx.input().size()});
}

sakia::App load_chain(sakia::Runtime& runtime, const sakia::Rule& rule) {
  sakia::Workflow flow{"chain"};
  flow.function<fill>("fill").sends("filled");
  flow.function<start_clock>("start").on("filled").sends("started", "to_a");
  flow.function<a>("a").on("to_a", rule).sends("to_b");
  flow.function("b", [](sakia::Context& ctx) { hop(ctx, "to_a"); }).on("to_b", rule).sends("to_a");
  return runtime.load(flow);
}

/// `hops` is even.
double microseconds_per_hop(const sakia::App& app, long hops, std::size_t size) {
  return bench::median_of(7, [&] {
    const auto [nanoseconds, arrived] =
        app.call(std::to_string(size), {.params = {{"hops", std::to_string(hops)}}})
            .get()
            .as<std::pair<long, std::size_t>>();
    if (arrived != size) throw std::runtime_error{"the object changed its size"};
    return static_cast<double>(nanoseconds) / 1e3 / static_cast<double>(hops);
  });
}

/// A process that keeps a core busy.
class Hog {
 public:
  Hog() {
    if (pid_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) asm volatile("");
  }
  Hog(const Hog&) = delete;
  ~Hog() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_ = ::fork();
};

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  constexpr std::size_t small = 10;
  constexpr std::size_t large = 100'000'000;
  constexpr long many = 1'000'000;
  constexpr long few = 20'000;
  sakia::Runtime runtime;
  const sakia::App chain = load_chain(runtime, sakia::immediate());
  const sakia::App joins = load_chain(runtime, sakia::by_set({"k"}));

  const double in_place = microseconds_per_hop(chain, many, small);
  bench::report("hop through immediate", in_place, "us", {.at_most = 1.4});
  const double stateful = microseconds_per_hop(joins, few, small);
  bench::report("hop through by_set", stateful, "us", {.at_most = 24});
  bench::report("100 MB against 10 B, through immediate",
                microseconds_per_hop(chain, many, large) / in_place, "x", {.at_most = 2});
  bench::report("100 MB against 10 B, through by_set",
                microseconds_per_hop(joins, few, large) / stateful, "x", {.at_most = 2});

  const std::array<Hog, 2> hogs;
  const double contended = microseconds_per_hop(joins, few, small);
  bench::report("hop through by_set, beside two busy processes", contended, "us",
                {.at_most = 5 * 24});
  bench::report("  against the hop on a quiet machine", contended / stateful, "x", {.at_most = 5});
}
