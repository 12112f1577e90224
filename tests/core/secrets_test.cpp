#include "core/secrets.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

TEST(Secrets, AreHiddenWholeAndInLongParts) {
  const Secrets secrets{{{"PIN", "4711"}, {"URL", "postgres://ann:hunter2@db/shop"}}};
  EXPECT_EQ(secrets.redact("pin 4711, not 471"), "pin [secret], not 471");
  EXPECT_EQ(secrets.redact("to postgres://ann:hunter2@db/shop."), "to [secret].");
  EXPECT_EQ(secrets.redact("cut: postgres://ann:hun"), "cut: [secret]");
  EXPECT_EQ(secrets.redact("postgres is down"), "postgres is down");
}

TEST(Secrets, AreHiddenLineByLine) {
  const Secrets secrets{{{"LOGIN", "admin\r\nhunter2\n}"}, {"PIN", "471\n"}}};
  EXPECT_EQ(secrets.redact("{admin} hunter2 471"), "{[secret]} [secret] [secret]");
}

TEST(Secrets, LeaveNoLongPartInAnyText) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded on purpose
  const auto letters = [&](std::size_t size) {
    std::string text;
    while (text.size() < size) text += static_cast<char>('A' + random() % 3);
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::string value = letters(1 + random() % 40);
    const std::string text = letters(random() % 20) + value.substr(random() % value.size()) +
                             letters(random() % 3) + value + letters(random() % 20);
    const std::string shown = Secrets{{{"KEY", value}}}.redact(text);
    const std::size_t part = std::min<std::size_t>(value.size(), 12);
    for (std::size_t at = 0; at + part <= value.size(); ++at) {
      ASSERT_EQ(shown.find(value.substr(at, part)), std::string::npos) << value << " in " << shown;
    }
  }
}

}  // namespace
}  // namespace sakia::impl
