#include <sakia/lines.hpp>
#include "core/file.hpp"
#include "core/machine.hpp"
#include "core/text_decoder.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <regex>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

TEST(LineReader, GivesTheSameLinesHoweverATextIsCutAtLineEnds) {
  std::mt19937 random{1};
  const std::regex any_end{"\r\n|\r"};
  for (int round = 0; round < 500; ++round) {
    std::string text;
    for (auto left = random() % 12; left > 0; --left) text += "a\r\n"[random() % 3];
    std::string expected = std::regex_replace(text, any_end, "\n");
    if (expected.ends_with('a')) expected += '\n';

    const std::size_t cut = after_line(text, random() % 12);
    std::string found;
    for (const std::string& part : {text.substr(0, cut), text.substr(cut)}) {
      for (LineReader lines{part}; const auto line = lines.next();) found.append(*line) += '\n';
    }
    EXPECT_EQ(found, expected);
  }
}

std::string decoded_in_parts(std::string_view bytes, std::size_t part_size) {
  struct Joined final : TextSink {
    void begin(const std::string& /*path*/) override {}
    void add(std::string_view part) override { text += part; }
    std::string text;
  } joined;
  const auto next = [&] {
    const std::string_view part = bytes.substr(0, part_size);
    bytes.remove_prefix(part.size());
    return part;
  };
  decode_text({{}, next}, "it", joined);
  return joined.text;
}

TEST(TextDecoder, GivesTheSameTextHoweverItsBytesArrive) {
  using namespace std::string_literals;
  const std::string text = "h\n\xf0\x9f\x99\x82\n";
  const std::string gzip =
      "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xcb\xe0\xfa\x30"
      "\x7f\x66\x13\x17\x00\x9d\xcf\x1b\x32\x07\x00\x00\x00"s;
  for (std::size_t size = 1; size < 9; ++size) {
    EXPECT_EQ(decoded_in_parts("\xef\xbb\xbf" + text, size), text);
    EXPECT_EQ(decoded_in_parts("\xff\xfeh\0\n\0\x3d\xd8\x42\xde\n\0"s, size), text);
    EXPECT_EQ(decoded_in_parts(gzip + gzip + "\0\0"s, size), text + text);
    EXPECT_THROW(decoded_in_parts("\xff\xfeh\0\n\0\x3d\xd8"s, size), NotText);
  }
  for (std::size_t size = 2; size < gzip.size(); ++size) {
    EXPECT_THROW(decoded_in_parts(gzip.substr(0, size), 5), UsageError) << size;
  }
}

class Cgroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(top_); }

  void set(const std::string& file, const std::string& value) const {
    std::filesystem::create_directories((top_ / file).parent_path());
    replace_file(top_ / file, value + "\n");
  }

  /// A line of mountinfo.
  [[nodiscard]] std::string mount(const std::string& root, const std::string& folder,
                                  const std::string& type) const {
    return "30 20 0:26 " + root + " " + (top_ / folder).string() + " rw shared:4 - " + type + "\n";
  }

  const std::filesystem::path top_ =
      std::filesystem::temp_directory_path() / ("sakia-cgroups-" + std::to_string(::getpid()));
};

TEST_F(Cgroups, TheTightestLimitAboveAProcessCountsInVersion2) {
  set("v 2/pod/memory.max", "1000");
  set("v 2/pod/cpu.max", "max 100000");
  set("v 2/pod/app/memory.max", "max");
  set("v 2/pod/app/cpu.max", "250000 100000");
  set("v 2/other/memory.high", "7");
  const std::string mounts = mount("/", R"(v\0402)", "cgroup2 cgroup2 rw");
  EXPECT_THAT(read_cgroup_limits("0::/pod/app\n", mounts), testing::FieldsAre(1000, 3));
  EXPECT_EQ(read_cgroup_limits("0::/other\n", mounts).memory, 7);
  EXPECT_EQ(read_cgroup_limits("0::/\n", mounts).memory, CgroupLimits{}.memory);
  EXPECT_EQ(read_cgroup_limits("", "").cores, CgroupLimits{}.cores);
}

TEST_F(Cgroups, AContainerOfVersion1SeesItsOwnCgroupAsTheRoot) {
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  set("memory/memory.stat", "cache 1\nhierarchical_memory_limit 4096\nrss 2");
  set("cpu/cpu.cfs_quota_us", "-1");
  set("cpu/cpu.cfs_period_us", "100000");
  set("cpu/job/cpu.cfs_quota_us", "20000");
  set("cpu/job/cpu.cfs_period_us", "100000");
  const std::string mounts = mount("/box", "memory", "cgroup cgroup rw,memory") +
                             mount("/box", "cpu", "cgroup cgroup rw,cpu,cpuacct");
  EXPECT_THAT(read_cgroup_limits("5:cpuset:/\n4:memory:/box\n3:cpu,cpuacct:/box/job\n", mounts),
              testing::FieldsAre(4096, 1));
}

}  // namespace
}  // namespace sakia::impl
