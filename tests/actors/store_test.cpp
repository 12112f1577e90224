// The object store, spilling and persistence, through real functions.
#include "tests/actors/support.hpp"

#include <cstring>
#include <random>

namespace {

using sakia::Context;
using Store = NodeTest;

constexpr std::size_t mib = 1 << 20;

std::string pattern(std::size_t size, std::size_t seed) {
  std::string bytes(size, static_cast<char>(seed));
  for (std::size_t at = 0; at < size; at += 61) bytes[at] = static_cast<char>(at + seed);
  return bytes;
}

TEST_F(Store, PassingOnAndSlicingTakeNoRoom) {
  options.store_size = 8 * mib;
  options.spill_quota = 0;
  flow.function("share",
                [](Context& ctx) {
                  for (int i = 0; i < 100; ++i) ctx.send("parts", ctx.input().slice(i, 5 * mib));
                })
      .sends("parts");
  flow.function("show", [](Context& ctx) { ctx.reply(ctx.inputs().back()); })
      .on("parts", sakia::dynamic_group());
  const std::string input = pattern(6 * mib, 1);
  EXPECT_TRUE(start().call(input).get().text() == input.substr(99, 5 * mib));
}

TEST_F(Store, AChainFarLargerThanItRunsInIt) {
  options.store_size = 4 * mib;
  options.spill_quota = 0;
  flow.function("grow",
                [](Context& ctx) {
                  const int n =
                      ctx.inputs().empty() ? 0 : std::stoi(std::string{ctx.input().key()});
                  const auto size = [](int i) { return std::size_t{300} << i % 12; };
                  if (n > 0 && ctx.input().text() != pattern(size(n), n))
                    throw sakia::Fatal{"changed"};
                  if (n == 1000) return ctx.reply("done");
                  ctx.send("next", pattern(size(n + 1), n + 1), {.key = std::to_string(n + 1)});
                })
      .on("next")
      .sends("next");
  EXPECT_EQ(start().call().get().text(), "done");
}

TEST_F(Store, BuffersShrunkDroppedAndSentInAnyOrderKeepTheirBytes) {
  options.store_size = 16 * mib;
  flow.function("juggle", [](Context& ctx, unsigned seed) {
    std::mt19937 random{seed};
    std::vector<sakia::Buffer> open(8);
    for (int step = 0; step < 200; ++step) {
      sakia::Buffer& buffer = open[random() % open.size()];
      if (random() % 2 == 0) buffer.shrink(buffer.size() / (1 + random() % 9));
      const std::size_t size = buffer.size();
      const std::string key =
          std::to_string(size > 0 ? std::to_integer<int>(buffer.bytes().front()) : 0);
      if (random() % 2 == 0)
        ctx.reply(std::move(buffer), {.key = key, .group = std::to_string(size)});
      buffer = ctx.create(random() % (2 << random() % 19));
      const std::string bytes = pattern(buffer.size(), step);
      std::copy_n(reinterpret_cast<const std::byte*>(bytes.data()), bytes.size(),
                  buffer.bytes().data());
    }
  });
  const sakia::App app = start();
  std::vector<sakia::Result> results;
  for (unsigned seed = 0; seed < 20; ++seed)
    results.push_back(app.call(sakia::Input::value(seed)).get());
  EXPECT_GT(runtime->status().spilled_bytes, 0);
  for (const sakia::Result& result : results) {
    ASSERT_GT(result.replies().size(), 50);
    for (const sakia::Object& reply : result.replies()) {
      ASSERT_TRUE(reply.text() == pattern(std::stoul(std::string{reply.group()}),
                                          std::stoul(std::string{reply.key()})));
    }
  }
}

TEST_F(Store, BuffersThatAreNotSentAreGivenBackWhileTheFunctionRuns) {
  options.store_size = 4 * mib;
  options.spill_quota = 0;
  flow.function("churn", [](Context& ctx) {
    ctx.reply(pattern(1000, 1));
    sakia::Buffer buffer;
    for (int i = 0; i < 5000; ++i) {
      buffer = ctx.create(5000);
      std::memset(buffer.bytes().data(), 0, buffer.size());
    }
  });
  const sakia::App app = start();
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(app.call().get().text() == pattern(1000, 1));
}

TEST_F(Store, OneCommitAndOneInvocationMayDwarfTheRings) {
  flow.function("many",
                [](Context& ctx) {
                  for (int i = 0; i < 30'000; ++i)
                    ctx.send("all", pattern(i % 500, i), {.key = sakia::ordinal(i)});
                  ctx.send("table", "x",
                           {.key = std::string(60'000, 'k'), .group = std::string(60'000, 'g')});
                })
      .sends("all", "table");
  flow.function(
          "check",
          [](Context& ctx) {
            int right = 0;
            for (const auto& in : ctx.inputs())
              right += in.text() == pattern(right % 500, right) ? 1 : 0;
            ctx.reply_value(right + ctx.get("table", std::string(60'000, 'k'))->group().size());
          })
      .on("all", sakia::dynamic_group());
  EXPECT_EQ(start().call().get().as<int>(), 90'000);
}

void make_parts(Context& ctx, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    ctx.send("parts", pattern(mib, i), {.key = sakia::ordinal(i)});
}

TEST_F(Store, SpillsUpToItsQuotaThenFailsThatRequestAlone) {
  options.store_size = 2 * mib;
  options.spill_quota = 16 * mib;
  flow.function<make_parts>("make").sends("parts");
  flow.function("join",
                [](Context& ctx) {
                  for (const auto& in : ctx.inputs()) ctx.reply(in);
                })
      .on("parts", sakia::dynamic_group());
  const sakia::App app = start();
  EXPECT_THAT(app.call(sakia::Input::value(30)).wait().error(),
              AllOf(HasSubstr("store full"), HasSubstr("\"make\""), HasSubstr("16 MiB"),
                    HasSubstr("--spill-quota")));
  const sakia::Result result = app.call(sakia::Input::value(12)).get();
  EXPECT_GE(runtime->status().spilled_bytes, 10 * mib);
  ASSERT_EQ(result.replies().size(), 12);
  for (std::size_t i = 0; i < 12; ++i) EXPECT_TRUE(result.replies()[i].text() == pattern(mib, i));
  EXPECT_TRUE(std::filesystem::is_empty(options.data_folder)) << "the spill file has a name";
}

TEST_F(Store, SaysSoWhenItCannotSpill) {
  options.store_size = 2 * mib;
  std::ofstream{options.data_folder} << "a file";
  flow.function<make_parts>("make").sends("parts");
  EXPECT_THAT(start().call(sakia::Input::value(3)).wait().error(),
              AllOf(HasSubstr("store full"), HasSubstr("--data-dir")));
}

TEST_F(Store, FastProducersWaitForASlowConsumer) {
  options.store_size = 16 * mib;
  options.spill_quota = 0;
  flow.function("fan",
                [](Context& ctx) {
                  for (int i = 0; i < 100; ++i) ctx.send("orders", "");
                })
      .sends("orders");
  flow.function("make", [](Context& ctx) { make_parts(ctx, 1); }).on("orders").sends("parts");
  flow.function("use",
                [](Context& ctx) {
                  std::this_thread::sleep_for(3ms);
                  ctx.reply(".");
                })
      .on("parts")
      .max_concurrency(1);
  EXPECT_EQ(start().call().get().text().size(), 100);
}

TEST_F(Store, PersistsOnlyWhatCommitsAndFindsItInALaterRuntime) {
  flow.function("keep",
                [](Context& ctx) {
                  ctx.send("kept", ctx.input(),
                           {.key = "k", .group = "g", .event_time = 5, .persist = true});
                  if (ctx.input().text() == "doomed") throw sakia::Fatal{"no"};
                  ctx.send("then", "");
                })
      .sends("kept", "then");
  flow.function("find",
                [](Context& ctx) {
                  if (ctx.load("kept", "other")) throw sakia::Fatal{"found another key"};
                  const auto found = ctx.load("kept", "k");
                  if (found)
                    ctx.reply(*found, {.group = found->group(), .event_time = found->event_time()});
                })
      .on("then");
  const std::string large = pattern(3 * mib, 7);
  {
    const sakia::App app = start();
    EXPECT_EQ(app.call("", {.entry = "find"}).get().text(), "");
    EXPECT_EQ(app.call("first").get().text(), "first");
    EXPECT_TRUE(app.call(large).get().text() == large);
    EXPECT_FALSE(app.call("doomed").wait().ok());
  }
  const sakia::Result found = start().call("", {.entry = "find"}).get();
  EXPECT_TRUE(found.text() == large);
  EXPECT_EQ(found.replies()[0].group(), "g");
  EXPECT_EQ(found.replies()[0].event_time(), sakia::Time{5ms});
}

TEST_F(Store, ARequestFailsIfItsObjectsCannotPersist) {
  std::ofstream{options.data_folder} << "a file";
  flow.function("keep", [](Context& ctx) { ctx.send("kept", "", {.persist = true}); })
      .sends("kept");
  EXPECT_THAT(start().call().wait().error(), HasSubstr("cannot persist"));
}

}  // namespace
