// The fault contract, on real processes.
#include "tests/actors/support.hpp"

#include <sakia/bucket_actor.hpp>
#include "examples/throttle/throttle.hpp"

#include <sys/resource.h>
#include <unistd.h>
#include <caf/event_based_actor.hpp>

#include <csignal>
#include <cstring>
#include <random>

namespace {

using sakia::Context;
using Faults = NodeTest;

bool is_alive(pid_t pid) { return ::kill(pid, 0) == 0; }

/// Sizes that travel in the record, come from a slab, and have a lease of their own.
constexpr std::array<std::size_t, 4> sizes{40, 3000, 70'000, 700'000};

sakia::Buffer filled(Context& ctx, std::size_t size, char with) {
  sakia::Buffer buffer = ctx.create(size);
  std::memset(buffer.bytes().data(), with, size);
  return buffer;
}

TEST_F(Faults, AThousandKillsLeaveResultsExactAndTheStoreEmpty) {
  constexpr int width = 24;
  const auto hardy = [](auto function) { return function.attempts(1'000'000).backoff(0s); };
  hardy(flow.function("spread", [](Context& ctx) {
    for (int i = 0; i < width; ++i) {
      ctx.send("parts", filled(ctx, sizes[i % 4], static_cast<char>(i)),
               {.key = sakia::ordinal(i)});
    }
    ctx.expect("done", width);
  })).sends("parts", "done");
  // Its first byte counts its hops, so that one which is lost or repeated shows.
  hardy(flow.function("bump",
                      [](Context& ctx) {
                        const sakia::Object& in = ctx.input();
                        sakia::Buffer out = ctx.create(in.size());
                        std::memcpy(out.bytes().data(), in.bytes().data(), in.size());
                        const int hops = in.text().front() - in.text().back() + 1;
                        out.bytes().front() = static_cast<std::byte>(in.text().front() + 1);
                        ctx.send(hops < 10 ? "parts" : "done", std::move(out), {.key = in.key()});
                      }))
      .on("parts")
      .sends("parts", "done");
  hardy(flow.function("check", [](Context& ctx) {
    for (int i = 0; const sakia::Object& in : ctx.inputs()) {
      std::string right(sizes[i % 4], static_cast<char>(i));
      right.front() = static_cast<char>(i++ + 10);
      ctx.reply(in.text() == right ? "." : "X");
    }
  })).on("done", sakia::dynamic_join());
  const sakia::App app = start();

  const pid_t parent = zygote();
  std::jthread killer{[this, parent](const std::stop_token& stop) {
    std::mt19937 random{1};
    for (std::uint64_t done = 0; !stop.stop_requested();) {
      std::this_thread::sleep_for(1us * (random() % 2000));
      // However slow the machine, some work gets done between two kills.
      const std::uint64_t done_before = std::exchange(done, runtime->status().invocations_done);
      if (done == done_before) continue;
      const auto executors = children_of(parent);
      if (!executors.empty()) ::kill(executors[random() % executors.size()], SIGKILL);
    }
  }};
  // Only kills in the middle of an attempt count.
  while (runtime->status().failed_attempts < 1000) {
    const std::array calls{app.call(), app.call(), app.call()};
    for (const sakia::Future& call : calls) ASSERT_EQ(call.get().text(), std::string(width, '.'));
  }
  EXPECT_GE(runtime->status().lost_executors, 1000);
}

TEST_F(Faults, WhenASlowAttemptAndItsRerunBothFinishOneSetCounts) {
  flow.function("start", [](Context& ctx) { ctx.send("go", ""); }).sends("go");
  flow.function("race",
                [](Context& ctx) {
                  const std::string mine = std::to_string(ctx.attempt());
                  for (int i = 0; i < 3; ++i) ctx.send("outputs", mine);
                  while (ctx.attempt() == 1 && !ctx.cancelled()) std::this_thread::sleep_for(1ms);
                  note(mine + ":" + std::string{ctx.invocation_id()});
                })
      .attempts(2)
      .on("go")
      .sends("outputs");
  flow.function("join",
                [](Context& ctx) {
                  for (const auto& in : ctx.inputs()) ctx.reply(in);
                  // The loser commits while the request still runs.
                  eventually([] { return std::filesystem::file_size("notes") > 2 * 20; });
                  std::this_thread::sleep_for(50ms);
                })
      .on("outputs", sakia::dynamic_group().rerun("race", 10ms));
  EXPECT_EQ(start().call().get().text(), "222");
  ASSERT_TRUE(eventually([&] { return notes().size() == 2; }));
  EXPECT_EQ(notes()[0].substr(1), notes()[1].substr(1));
  EXPECT_EQ(runtime->status().lost_executors, 0) << "the loser was killed before it finished";
}

TEST_F(Faults, EachWayToFailIsNamedAndLeavesNothing) {
  flow.function("fail",
                [](Context& ctx) {
                  const std::string_view how = ctx.input().text();
                  ctx.reply(filled(ctx, sizes[3], 'x'));
                  if (how == "exit") std::exit(0);
                  if (how == "abort") std::abort();
                  if (how == "throw") throw std::runtime_error{"out of luck"};
                  if (how == "int") throw 1;
                  if (how == "key") ctx.reply("", {.key = std::string(70'000, 'k')});
                  if (how == "expect") ctx.expect("out", 1);
                  if (how == "huge") ctx.reply(ctx.create(std::numeric_limits<std::size_t>::max()));
                  try {
                    if (how == "caught") ctx.send("typo", "");
                  } catch (const sakia::Fatal&) {
                  }
                })
      .sends("out")
      .attempts(2);
  const sakia::App app = start();
  for (const auto& [how, words] : std::map<std::string, std::string>{
           {"exit", "after 2 attempts: exited with status 0"},
           {"abort", "after 2 attempts: crashed with SIGABRT"},
           {"throw", "after 2 attempts: out of luck"},
           {"int", "no std::exception"},
           {"key", "failed: a key or group of 70000 bytes"},
           {"expect", "no dynamic_join"},
           {"huge", "failed: store full"},
           {"caught", "failed: the bucket \"typo\" is not declared"}}) {
    EXPECT_THAT(app.call(how).wait().error(), AllOf(HasSubstr("\"fail\""), HasSubstr(words)));
    expect_empty_store();
  }
}

TEST_F(Faults, InputsOfEverySizeAreReadOnlyAlsoAfterAHopInPlace) {
  flow.function(
          "make",
          [](Context& ctx) { ctx.send("made", filled(ctx, ctx.input().as<std::size_t>(), 'a')); })
      .sends("made");
  flow.function("scribble",
                [](Context& ctx) {
                  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would report it.
                  if (ctx.attempt() < 3)
                    *const_cast<volatile char*>(ctx.input().text().data()) = 'b';
                  ctx.reply(std::to_string(ctx.attempt()) + ctx.input().text().front());
                })
      .on("made");
  const sakia::App app = start();
  for (const std::size_t size : sizes)
    EXPECT_EQ(app.call(sakia::Input::value(size)).get().text(), "3a");
}

TEST_F(Faults, ACrashLateInAChainRepeatsOnlyThatHop) {
  flow.function("step",
                [](Context& ctx, int n) {
                  note(std::to_string(n));
                  if (n == 3 && ctx.attempt() == 1) std::raise(SIGKILL);
                  if (n < 4) ctx.send_value("steps", n + 1);
                })
      .on(sakia::Bucket<int>{"steps"})
      .sends("steps");
  start().call(sakia::Input::value(1)).get();
  EXPECT_THAT(notes(), testing::ElementsAre("1", "2", "3", "3", "4"));
}

TEST_F(Faults, AHopInPlaceHasItsOwnTimeout) {
  flow.function("patient", [](Context& ctx) { ctx.send("next", ""); }).sends("next");
  flow.function("hasty", [](Context&) { ::pause(); }).on("next").timeout(50ms).attempts(1);
  EXPECT_THAT(start().call().wait().error(),
              AllOf(HasSubstr("hasty"), HasSubstr("timed out after 50ms")));
}

TEST_F(Faults, AHungFunctionIsKilledWithAllThatItStarted) {
  flow.function("hang",
                [](Context&) {
                  const bool is_child = ::fork() == 0;
                  if (is_child && ::fork() == 0) ::setsid();
                  note(std::to_string(::getpid()));
                  for (;;) ::pause();
                })
      .timeout(1s)
      .attempts(1);
  EXPECT_THAT(start().call().wait().error(), HasSubstr("timed out"));
  ASSERT_EQ(notes().size(), 3);
  for (const std::string& pid : notes()) EXPECT_FALSE(is_alive(std::stoi(pid)));
}

TEST_F(Faults, EndlessChainsDoNotStarveOtherRequestsAndCanBeCancelled) {
  options.executors = 1;
  flow = sakia::Workflow{"test", {.max_invocations = std::uint64_t{1} << 60}};
  flow.function("echo", [](Context& ctx) { ctx.reply(ctx.input()); });
  flow.function("spin",
                [](Context& ctx) {
                  std::this_thread::sleep_for(2ms);
                  ctx.send("again", "");
                })
      .on("again")
      .sends("again");
  const sakia::App app = start();
  const sakia::Future endless = app.call("", {.entry = "spin"});
  ASSERT_TRUE(eventually([&] { return runtime->status().invocations_done > 10; }));
  EXPECT_EQ(app.call("hi", {.timeout = 30s}).get().text(), "hi");
  endless.cancel();
  EXPECT_EQ(endless.wait().state(), sakia::Result::State::cancelled);
}

TEST_F(Faults, TheLossOfZygoteOrLauncherCostsOneAttempt) {
  flow.function("wait", [](Context& ctx) {
    note(std::to_string(::getpid()));
    if (ctx.attempt() < 3) ::pause();
    ctx.reply("survived");
  });
  const sakia::Future call = start().call();
  ASSERT_TRUE(eventually([&] { return notes().size() == 1; }));
  ::kill(zygote(), SIGKILL);
  ASSERT_TRUE(eventually([&] { return notes().size() == 2; }));
  ::kill(launcher(), SIGKILL);
  EXPECT_EQ(call.get().text(), "survived");
}

TEST_F(Faults, InputsThatTakeLongerToArriveThanTheTimeoutFailTheAttempt) {
  flow.function("many",
                [](Context& ctx) {
                  const std::string key(60'000, 'k');
                  for (int i = 0; i < 500; ++i) ctx.send("all", "", {.key = key});
                })
      .sends("all");
  flow.function("slow", [](Context&) { std::this_thread::sleep_for(1h); })
      .on("all", sakia::dynamic_group())
      .timeout(1ms);
  EXPECT_THAT(start().call().wait().error(), HasSubstr("after 3 attempts: timed out"));
}

TEST_F(Faults, WithTooFewDescriptorsForAllExecutorsTheOthersDoTheWork) {
  options.executors = 64;
  flow.function("nap", [](Context&) { std::this_thread::sleep_for(100ms); }).attempts(1);
  const sakia::App app = start();
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{100, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  std::vector<decltype(app.call())> calls;
  std::generate_n(std::back_inserter(calls), 200, [&] { return app.call(); });
  for (auto& call : calls) EXPECT_EQ(call.wait().error(), "");
  ::setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_GT(runtime->status().lost_executors, 0);
}

struct Touchy final : sakia::Trigger {
  void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
    if (object.key == "crash") throw 1;
    if (object.key == "fail") throw std::runtime_error{"no such key"};
    ctx.fire(object.id);
  }
};

TEST_F(Faults, WhenTheBucketsCrashTheirRequestsFailAndTheAppStartsAgain) {
  options.extensions.add_trigger<Touchy>("touchy");
  flow.function("put", [](Context& ctx) { ctx.send("b", "", {.key = ctx.input().text()}); })
      .sends("b");
  flow.function("end", [](Context& ctx) { ctx.reply("fine"); }).on("b", sakia::custom("touchy"));
  const sakia::App app = start();
  EXPECT_THAT(app.call("fail").wait().error(),
              AllOf(HasSubstr("touchy"), HasSubstr("no such key")));
  EXPECT_THAT(app.call("crash").wait().error(), HasSubstr("the app's buckets"));
  EXPECT_EQ(app.call("").get().text(), "fine");
}

TEST_F(Faults, AnAppWhoseProcessesAreSlowToEndHoldsUpOnlyItself) {
  options.extensions.add_trigger<Touchy>("touchy");
  flow.function("put", [](Context& ctx) { ctx.send("b", "", {.key = ctx.input().text()}); })
      .sends("b");
  flow.function("end", [](Context& ctx) { ctx.reply("fine"); }).on("b", sakia::custom("touchy"));
  const sakia::App app = start();
  const pid_t frozen = launcher();
  sakia::Workflow other_flow{"other", {.folder = folder}};
  other_flow.function("echo", [](Context& ctx) { ctx.reply(ctx.input()); });
  const sakia::App other = runtime->load(other_flow);

  ::kill(frozen, SIGSTOP);
  EXPECT_THAT(app.call("crash").wait().error(), HasSubstr("the app's buckets"));
  const sakia::Future next = app.call("");
  EXPECT_EQ(other.call("hi").get().text(), "hi");
  EXPECT_TRUE(is_alive(frozen));
  EXPECT_EQ(children_of(::getpid()).size(), 2) << "the app has started beside its old processes";
  ::kill(frozen, SIGCONT);
  EXPECT_EQ(next.get().text(), "fine");
  EXPECT_FALSE(is_alive(frozen));
}

/// Fires objects in pairs. It throws at "poison" always, and at "once" the first time.
class Pairs : public sakia::BucketActor::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& /*settings*/) {}
  };

  Pairs(caf::actor_config& config, sakia::BucketPort port, Options /*options*/)
      : sakia::BucketActor::base{config}, port_{std::move(port)} {
    if (++starts <= failing_starts) throw std::runtime_error{"stillborn"};
  }

  behavior_type make_behavior() override {
    return {[this](const sakia::HeldObject& object) {
              if (object.text() == "poison" || (object.text() == "once" && starts == 1)) {
                throw std::runtime_error{"choked"};
              }
              held_.push_back(object);
              if (held_.size() == 2) port_.fire(std::exchange(held_, {}));
            },
            [](const sakia::RequestClosed&) { ++closings; }};
  }

  static inline std::atomic<int> starts;
  static inline std::atomic<int> failing_starts;
  static inline std::atomic<int> closings;

 private:
  sakia::BucketPort port_;
  std::vector<sakia::HeldObject> held_;
};

class BucketActors : public NodeTest {
 protected:
  sakia::App start_with(sakia::Rule rule, const sakia::LoadOptions& load = {}) {
    Pairs::starts = Pairs::failing_starts = Pairs::closings = 0;
    sakia::add_bucket_actor<Pairs>(options.extensions, "pairs");
    sakia::add_bucket_actor<Throttle>(options.extensions, "throttle");
    flow.function("put",
                  [](Context& ctx) {
                    for (const auto& in : ctx.inputs()) ctx.send("b", in, {.key = in.text()});
                  })
        .sends("b");
    flow.function("show",
                  [](Context& ctx) {
                    for (const auto& in : ctx.inputs())
                      ctx.reply(std::string{in.text()} + ";", {.key = in.key()});
                  })
        .on("b", std::move(rule));
    return runtime.emplace(options).load(flow, load);
  }
};

TEST_F(BucketActors, ARestartedOneGetsOnlyWhatItHadNotConsumed) {
  EXPECT_EQ(start_with(sakia::custom("pairs")).call({"a", "b", "c", "once"}).get().text(),
            "a;b;c;once;");
  EXPECT_EQ(Pairs::starts, 2);
}

TEST_F(BucketActors, APoisonObjectFailsItsOwnRequestAloneAndMixedFiringsStandApart) {
  std::string fired;
  const sakia::App app =
      start_with(sakia::custom("pairs"), {[&](const sakia::Result& r) { fired += r.text(); }});
  const sakia::Future innocent = app.call("a");
  ASSERT_TRUE(eventually([] { return Pairs::closings == 1; }));
  EXPECT_THAT(app.call("poison").wait().error(), AllOf(HasSubstr("\"b\""), HasSubstr("choked")));
  EXPECT_EQ(app.call("b").get().text(), "");
  EXPECT_EQ(innocent.get().text(), "");
  app.drain();
  EXPECT_EQ(fired, "a;b;");
  EXPECT_EQ(Pairs::starts, 4);
}

TEST_F(BucketActors, OneWhoseConstructorThrowsIsStartedAgain) {
  const sakia::App app = start_with(sakia::custom("pairs"));
  Pairs::failing_starts = 12;
  EXPECT_THAT(app.call("a").wait().error(), AllOf(HasSubstr("\"b\""), HasSubstr("stillborn")));
  EXPECT_EQ(app.call({"a", "b"}).get().text(), "a;b;");
}

TEST_F(BucketActors, OneHearsThatARequestHasFailed) {
  flow.function("fork",
                [](Context& ctx) {
                  ctx.send("b", "held");
                  ctx.send("doomed", "");
                })
      .sends("b", "doomed");
  flow.function("fail", [](Context&) { throw sakia::Fatal{"no"}; }).on("doomed").sends("b");
  EXPECT_FALSE(start_with(sakia::custom("pairs")).call().wait().ok());
  EXPECT_TRUE(eventually([] { return Pairs::closings == 1; }));
  runtime.reset();  // The actor still has the object.
}

/// Leaves an actor behind that never ends.
struct Litterer : Pairs {
  Litterer(caf::actor_config& config, sakia::BucketPort port, Options options)
      : Pairs{config, std::move(port), options} {
    system().spawn(
        [](caf::event_based_actor* self, int message) -> caf::behavior {
          self->delayed_send(self, 1h, message);
          return {[](int) {}};
        },
        0);
  }
};

TEST_F(BucketActors, AHelperThatIsLeftOverDoesNotKeepTheRuntimeFromEnding) {
  sakia::add_bucket_actor<Litterer>(options.extensions, "litterer");
  EXPECT_EQ(start_with(sakia::custom("litterer")).call({"a", "b"}).get().text(), "a;b;");
}

TEST_F(BucketActors, TheThrottleDropsRepeatsAcrossRequestsAndKeepsItsPace) {
  const sakia::App app = start_with(sakia::custom("throttle", {{"interval", "30ms"}}));
  const auto started = std::chrono::steady_clock::now();
  EXPECT_EQ(app.call({"a", "b", "a", "c"}).get().text(), "a;b;c;");
  EXPECT_EQ(app.call({"b", "d"}).get().text(), "d;");
  EXPECT_GE(std::chrono::steady_clock::now() - started, 90ms);
}

}  // namespace

int main(int argc, char** argv) {
  sakia::init(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
