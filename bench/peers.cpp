// Sakia's side of bench/peers.py, and the machine's floors. Its argument is "floors", "C++" or
// "Python". For each line "CASE SECONDS PAUSE" it prints one with the seconds that each run took.
#include <sakia/workflow.hpp>

#include "support.hpp"

#include <linux/futex.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <thread>

namespace {

// As in bench/peer_systems/work.py.
constexpr int hops = 200;
constexpr int hand_overs = 20;
constexpr int width = 16;
constexpr std::size_t burst = 1000;
constexpr std::size_t large_size = 100'000'000;

using Cases = std::map<std::string, std::function<void()>>;

void require(bool holds) {
  if (!holds) throw std::runtime_error{"a wrong result"};
}

/// An object's group counts the hops that are left.
void pass(sakia::Context& ctx, sakia::Context::Payload onward, std::string_view result) {
  const int left = std::stoi(std::string{ctx.input().group()});
  if (left == 0) return ctx.reply(result);
  ctx.send("next", onward, {.key = "k", .group = std::to_string(left - 1)});
}

}  // namespace

SAKIA_FUNCTION(echo, ctx) { ctx.reply(ctx.input()); }
SAKIA_FUNCTION(hop, ctx) { pass(ctx, ctx.input().text(), ctx.input().text()); }
SAKIA_FUNCTION(look, ctx) { pass(ctx, ctx.input(), ctx.input().text().substr(large_size - 1)); }
SAKIA_FUNCTION(spread, ctx) {
  for (int i = 0; i < width; ++i) ctx.send("parts", ctx.input());
}
SAKIA_FUNCTION(part, ctx) { ctx.send("done", ctx.input()); }
SAKIA_FUNCTION(gather, ctx) { ctx.reply(std::to_string(ctx.inputs().size())); }

namespace {

Cases cases_of(sakia::Runtime& runtime, const sakia::WorkflowOptions& options) {
  const auto chain = [&](const char* function, const sakia::Rule& rule) {
    sakia::Workflow flow{function, options};
    flow.function(function).on("next", rule).sends("next");
    return runtime.load(flow);
  };
  sakia::Workflow flow{"calls", options};
  flow.function("echo");
  flow.function("spread").sends("parts");
  flow.function("part").on("parts").sends("done");
  flow.function("gather").on("done", sakia::dynamic_group());
  const sakia::App calls = runtime.load(flow);

  const auto hopping = [](const sakia::App& app) {
    return [app, bytes = std::string(1024, 'x')] {
      require(app.call({bytes, {.group = std::to_string(hops - 1)}}).get().text() == bytes);
    };
  };
  std::ofstream{"large"} << std::string(large_size, 'x');
  const auto large = sakia::Input::file("large", {.group = std::to_string(hand_overs - 1)});
  return {
      {"call", [calls] { require(calls.call("ping").get().text() == "ping"); }},
      {"hop", hopping(chain("hop", sakia::immediate()))},
      {"far_hop", hopping(chain("hop", sakia::by_set({"k"})))},
      {"fan", [calls] { require(calls.call("ping", {.entry = "spread"}).get().text() == "16"); }},
      {"large", [app = chain("look", sakia::by_set({"k"})),
                 large] { require(app.call(large).get().text() == "x"); }},
      {"burst", [calls] {
         std::vector<sakia::Future> futures;
         futures.reserve(burst);
         for (std::size_t i = 0; i < burst; ++i) futures.push_back(calls.call("ping"));
         for (const sakia::Future& future : futures) require(future.get().text() == "ping");
       }}};
}

/// Keeps this thread to the first or the last core that it may use, so that a wake crosses cores.
void stay_on(bool first) {
  static const cpu_set_t all = [] {
    cpu_set_t cores;
    ::sched_getaffinity(0, sizeof cores, &cores);
    return cores;
  }();
  int core = first ? 0 : CPU_SETSIZE - 1;
  while (CPU_ISSET(core, &all) == 0) core += first ? 1 : -1;
  cpu_set_t one{};
  CPU_SET(core, &one);
  ::sched_setaffinity(0, sizeof one, &one);
}

/// Gives the turn to the other thread, and sleeps until it is back.
void take_turns(std::atomic<int>& turn, int own, bool gives) {
  if (gives) {
    turn = 1 - own;
    ::syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
  }
  while (turn != own) ::syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, 1 - own, nullptr);
}

std::pair<int, int> connected_sockets() {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  const int near = ::socket(AF_INET, SOCK_STREAM, 0);
  require(::bind(listener, generic, size) == 0 && ::listen(listener, 1) == 0 &&
          ::getsockname(listener, generic, &size) == 0 && ::connect(near, generic, size) == 0);
  return {near, ::accept(listener, nullptr, nullptr)};
}

Cases floors() {
  static std::atomic<int> turn{0};
  static std::vector<char> from(large_size, 1);
  static std::vector<char> to(large_size, 2);
  const auto [near, far] = connected_sockets();
  stay_on(true);
  std::thread{[] {
    stay_on(false);
    for (bool gives = false;; gives = true) take_turns(turn, 1, gives);
  }}.detach();
  std::thread{[far = far] {
    stay_on(false);
    for (char byte = 0; ::read(far, &byte, 1) == 1 && ::write(far, &byte, 1) == 1;) {
    }
  }}.detach();
  return {{"futex", [] { take_turns(turn, 0, true); }},
          {"tcp",
           [near = near] {
             char byte = 0;
             require(::write(near, &byte, 1) == 1 && ::read(near, &byte, 1) == 1);
           }},
          {"memcpy", [] { std::memcpy(to.data(), from.data(), large_size); }}};
}

void serve(const Cases& cases) {
  std::string name;
  for (double seconds = 0, pause = 0; std::cin >> name >> seconds >> pause;) {
    std::vector<double> samples;
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>{seconds};
    do {
      std::this_thread::sleep_for(std::chrono::duration<double>{pause});
      samples.push_back(bench::seconds(cases.at(name)));
    } while (std::chrono::steady_clock::now() < end);
    for (const double sample : samples) std::cout << sample << ' ';
    std::cout << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  const std::string_view which = argc > 1 ? argv[1] : "";
  if (which == "floors") {
    serve(floors());
    return 0;
  }
  sakia::WorkflowOptions options;
  if (which == "Python") options.sources = {SAKIA_SOURCE_DIR "/bench/apps/peers/functions.py"};
  sakia::Runtime runtime;
  serve(cases_of(runtime, options));
}
