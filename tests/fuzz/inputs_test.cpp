#include "core/file.hpp"
#include "tests/fuzz/parsers.hpp"

#include <gtest/gtest.h>

namespace sakia::impl::fuzz {
namespace {

TEST(Fuzz, EachSeedAndEachFindIsTakenOrRefused) {
  const std::filesystem::path inputs{SAKIA_SOURCE_DIR "/tests/fuzz/inputs"};
  for (const auto& [name, parse] : parsers()) {
    EXPECT_FALSE(std::filesystem::is_empty(inputs / name)) << name;
    for (const auto& file : std::filesystem::directory_iterator{inputs / name}) {
      EXPECT_NO_THROW(parse(read_file(file))) << file;
    }
  }
}

}  // namespace
}  // namespace sakia::impl::fuzz
