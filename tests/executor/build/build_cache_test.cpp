#include "executor/build/build_cache.hpp"

#include "core/file.hpp"
#include "core/limits.hpp"
#include "tests/support/in_folder.hpp"

#include <array>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;

class Cache : public InFolder {
 protected:
  /// Keeps a product that was made from the file "input" as it is now.
  fs::path keep(const std::string& key, const std::string& product) {
    const BuildCache::Claim claim = cache.claim(key);
    replace_file(claim.scratch() / "code.so", product);
    const std::vector<Fingerprint> inputs{{"input"}};
    return claim.keep(claim.scratch() / "code.so", Inspector{folder}.refresh(inputs));
  }

  std::optional<fs::path> find(const std::string& key) {
    Inspector inspector{folder};
    return cache.find(key, inspector);
  }

  static void age(const fs::path& path, Duration by) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - by);
  }

  BuildCache cache{folder / "cache"};
};

TEST_F(Cache, KeepsTheLastEightStatesOfTheInputs) {
  for (int state = 0; state < 10; ++state) {
    replace_file(folder / "input", std::to_string(state));
    EXPECT_EQ(find("key"), std::nullopt);
    age(keep("key", "of " + std::to_string(state)) += ".inputs", (10 - state) * 1min);
  }
  for (int state = 0; state < 10; ++state) {
    replace_file(folder / "input", std::to_string(state));
    const auto found = find("key");
    EXPECT_EQ(found ? read_file(*found) : "", state < 2 ? "" : "of " + std::to_string(state));
  }
}

TEST_F(Cache, ADamagedProductOrRecordCountsAsAbsent) {
  replace_file(folder / "input", "x");
  for (const char* suffix : {"", ".inputs"}) {
    const fs::path product = keep("key", "whole");
    ASSERT_EQ(find("key"), product);
    const fs::path damaged = product.string() + suffix;
    fs::resize_file(damaged, fs::file_size(damaged) / 2);
    EXPECT_EQ(find("key"), std::nullopt);
  }
}

TEST_F(Cache, TrimsWhatWasUnusedForLongest) {
  replace_file(folder / "input", "x");
  const auto entry_aged = [&](const char* key, Duration by) {
    fs::path entry = keep(key, std::string(limits::mib, 'x')).parent_path();
    age(entry, by);
    return entry;
  };
  const std::array entries{entry_aged("oldest", 4h), entry_aged("claimed", 5h),
                           entry_aged("older", 2h), entry_aged("found", 6h)};
  const auto left = [&] {
    std::string keys;
    for (const fs::path& entry : entries) keys += fs::exists(entry) ? entry.filename() += " " : "";
    return keys;
  };
  const BuildCache::Claim claim = cache.claim("claimed");
  age(entries[1], 5h);
  ASSERT_TRUE(find("found"));
  cache.trim(5 * limits::mib / 2);
  EXPECT_EQ(left(), "claimed older found ");
  cache.trim(0);
  EXPECT_EQ(left(), "claimed found ");
}

}  // namespace
}  // namespace sakia::impl
