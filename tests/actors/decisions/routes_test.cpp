#include "core/route_map.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

TEST(RoutesTest, TheNarrowestRouteWinsInAnyOrder) {
  std::vector<RouteSpec> routes{{.path = "/*", .run = "rest"},
                                {.path = "/a/*", .run = "under a"},
                                {.path = "/a/:id", .run = "one of a"},
                                {.path = "/a/b", .run = "b"},
                                {.path = "/a/b", .methods = {"get"}, .run = "get b"},
                                {.path = "/*", .host = "*.x.test", .run = "host"}};
  std::mt19937 random{1};
  for (int round = 0; round < 20; ++round) {
    std::ranges::shuffle(routes, random);
    const RouteMap map{{.routes = routes}};
    const auto find = [&](const char* method, const char* path, const char* host = "x.test") {
      return map.find(host, method, RequestPath::parse(path)->segments)->spec.run;
    };
    EXPECT_EQ(find("GET", "/ab"), "rest");
    EXPECT_EQ(find("GET", "/a"), "under a");
    EXPECT_EQ(find("GET", "/a/b/c"), "under a");
    EXPECT_EQ(find("GET", "/a/c"), "one of a");
    EXPECT_EQ(find("POST", "/a/b/"), "b");
    EXPECT_EQ(find("HEAD", "/a/b"), "get b");
    EXPECT_EQ(find("GET", "/a/b", "w.x.test"), "host");
  }
}

TEST(RoutesTest, APathThatTheOriginGetsIsReadTheSameAgain) {
  const std::vector<std::string> pieces{"/",   "/",   "/", ".", "..", "a",  "%2e", "%2F",
                                        "%41", "%25", "%", " ", ";",  "\\", "é"};
  std::mt19937 random{1};
  int valid = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string written = "/";
    for (auto count = random() % 9; count > 0; --count) written += pieces[random() % pieces.size()];
    const auto path = RequestPath::parse(written);
    if (!path) continue;
    ++valid;
    const auto again = RequestPath::parse(path->text);
    ASSERT_TRUE(again) << written;
    EXPECT_EQ(again->text, path->text) << written;
    EXPECT_EQ(again->segments, path->segments) << written;
    EXPECT_EQ((path->text + "/").find("/../"), std::string::npos) << written;
    EXPECT_EQ(path->text.find_first_of(" \\"), std::string::npos) << written;
  }
  EXPECT_GT(valid, 3000);
}

}  // namespace
}  // namespace sakia::impl
