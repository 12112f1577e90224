#include "sdk/runtime/trace_writer.hpp"
#include "support.hpp"

#include <nlohmann/json.hpp>

#include <fstream>
#include <map>
#include <vector>

namespace {

using nlohmann::json;
using sakia::impl::TraceWriter;

class Trace : public InFolder {
 protected:
  [[nodiscard]] std::vector<json> events(const char* phase) const {
    std::vector<json> found = json::parse(std::ifstream{file_});
    std::erase_if(found, [&](const json& event) { return event["ph"] != phase; });
    return found;
  }

  std::filesystem::path file_ = folder_ / "trace.json";
};

TEST_F(Trace, ShowsEveryAttemptOnItsExecutor) {
  const auto flaky = [](Context& ctx) {
    if (ctx.attempt() == 1) throw std::runtime_error{"bad luck"};
    if (ctx.attempt() == 2) std::_Exit(3);
    std::this_thread::sleep_for(5ms);
    for (int i = 0; i < 20; ++i) ctx.send("parts", "x");
  };
  sakia::Workflow flow{"traced"};
  flow.function("flaky", flaky).sends("parts");
  flow.function<echo>("echo").on("parts");
  const std::string request =
      sakia::Runtime{{.trace_file = file_}}.load(flow).call().get().request_id();

  std::map<std::string, std::vector<json>> by_name;
  std::map<int, std::map<double, double>> tracks;
  for (const json& event : events("X")) {
    by_name[event["name"]].push_back(event);
    tracks[event["tid"]][event["ts"]] = event["dur"];
    EXPECT_EQ(event["args"]["request"], request);
  }
  EXPECT_EQ(by_name["echo"].size(), 20);
  EXPECT_THAT(by_name["flaky (failed)"].at(0)["args"].dump(), HasSubstr("bad luck"));
  EXPECT_EQ(by_name["flaky (attempt 2) (failed)"].size(), 1);
  EXPECT_GE(by_name["flaky (attempt 3)"].at(0)["dur"], 5000);
  EXPECT_EQ(events("M").size(), 1 + tracks.size());
  for (const auto& [executor, spans] : tracks) {
    double free_at = 0;
    for (const auto& [start, length] : spans) {
      EXPECT_GE(start + 0.0001, std::exchange(free_at, start + length)) << "spans overlap";
    }
  }
}

TEST_F(Trace, ShowsAFunctionThatNeverEnded) {
  sakia::Workflow flow{"traced"};
  flow.function("hang", [](Context& ctx) {
    std::ofstream{std::string{ctx.input().text()}} << "begun";
    std::this_thread::sleep_for(1h);
  });
  {
    sakia::Runtime runtime{{.trace_file = file_}};
    const sakia::Future call = runtime.load(flow).call((folder_ / "sign").string());
    while (!std::filesystem::exists(folder_ / "sign")) ASSERT_FALSE(call.wait_for(1ms));
  }
  ASSERT_EQ(events("X").size(), 1);
  EXPECT_THAT(events("X")[0]["args"].dump(), HasSubstr("still running"));
}

TEST_F(Trace, StaysJsonWithAnyBytes) {
  std::string bytes = "é";
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  bytes += "\xed\xa0\x80\xf4\x90\x80\x80\xc0\x80\xe2\x82";  // None of these is UTF-8.
  TraceWriter{file_, {}}.write({.app = bytes,
                                .function = bytes,
                                .start = sakia::Time{1500ns},
                                .end = sakia::Time{1ms},
                                .error = bytes});
  const json span = events("X").at(0);
  EXPECT_THAT(span["name"].get<std::string>(), testing::StartsWith("é"));
  EXPECT_THAT(span["args"]["error"].get<std::string>(), HasSubstr("ABC"));
  EXPECT_EQ(span["ts"], 1.5);
  EXPECT_EQ(span["dur"], 998.5);
}

TEST_F(Trace, SaysWhereItsLimitCutIt) {
  {
    TraceWriter writer{file_, {}, 10'000};
    for (int i = 0; i < 1000; ++i) writer.write({.app = "a", .function = "f"});
  }
  EXPECT_GT(events("X").size(), 50);
  EXPECT_LT(std::filesystem::file_size(file_), 10'500);
  ASSERT_EQ(events("i").size(), 1);
  EXPECT_THAT(events("i")[0]["name"].get<std::string>(), HasSubstr("limit"));
}

TEST_F(Trace, MayBeEmptyButNotUnwritable) {
  { const sakia::Runtime idle{{.trace_file = file_}}; }
  EXPECT_THAT(events("X"), ElementsAre());
  EXPECT_REFUSAL(sakia::Runtime({.trace_file = folder_ / "absent/trace"}), sakia::UsageError,
                 "No such file");
}

}  // namespace
