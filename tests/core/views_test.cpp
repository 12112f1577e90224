// Values of the public API that are made of temporaries.
#include <sakia/app.hpp>
#include <sakia/function.hpp>
#include <sakia/http.hpp>

#include <gtest/gtest.h>

#include <cmath>

namespace {

constexpr sakia::Bucket<int> fixed_bucket{"fixed"};
static_assert(sakia::Bucket<int>{fixed_bucket}.name() == "fixed");
constexpr sakia::SendOptions fixed_options{.key = "fixed"};
static_assert(fixed_options.key == "fixed" && fixed_options.group.empty());

TEST(Views, ABucketOutlivesItsName) {
  std::string name(100, 'a');
  std::optional<sakia::Bucket<int>> first{name};
  const sakia::Bucket<int> copy = *first;
  sakia::Bucket<int> assigned = fixed_bucket;
  assigned = *first;
  std::ranges::fill(name, 'b');
  first.emplace(name);
  EXPECT_EQ(copy.name(), std::string(100, 'a'));
  EXPECT_EQ(assigned.name(), copy.name());
}

TEST(Views, OptionsKeepTemporaryStrings) {
  for (const std::size_t size : {3, 100}) {
    std::optional first = sakia::SendOptions{.key = std::string(size, 'k')};
    first->group = std::string(size, 'g');
    const sakia::SendOptions copy = *first;
    const sakia::ExpectOptions expect{.group = std::string(size, 'e')};
    const sakia::http::StartOptions start{.idempotency_key = std::string(size, 'i')};
    first = sakia::SendOptions{.key = std::string(size, '-'), .group = std::string(size, '-')};
    EXPECT_EQ(copy.key, std::string(size, 'k'));
    EXPECT_EQ(copy.group, std::string(size, 'g'));
    EXPECT_EQ(expect.group.value(), std::string(size, 'e'));
    EXPECT_EQ(start.idempotency_key, std::string(size, 'i'));
  }
}

TEST(Views, OptionsDoNotCopyAnyOtherText) {
  const std::string key = "key";
  const sakia::SendOptions options{.key = key, .group = {key.data(), 1}};
  EXPECT_EQ(options.key.data(), key.data());
  EXPECT_EQ(options.group, "k");
}

TEST(Value, KeepsTheSignOfZero) {
  const auto [wide, narrow, plain] =
      sakia::decode<std::tuple<double, float, double>>(sakia::encode(std::tuple{-0.0, -0.0F, 0.0}));
  EXPECT_TRUE(wide == 0 && std::signbit(wide));
  EXPECT_TRUE(narrow == 0 && std::signbit(narrow));
  EXPECT_FALSE(std::signbit(plain));
  EXPECT_EQ(sakia::encode(2.0), "\x02");
}

}  // namespace
