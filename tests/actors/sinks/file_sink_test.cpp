// What the file sink does when others touch its file.
#include "tests/actors/sinks/support.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <optional>

namespace sakia::impl {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class FileSinkTest : public testing::Test {
 protected:
  /// As the node does, but for `in_doubt`, which it leaves as it is.
  void write(std::vector<std::string_view> texts, bool is_in_doubt = false) {
    std::vector<SinkObject> objects;
    for (const std::string_view text : texts) objects.push_back({text});
    if (!opened) opened.emplace(file_app(file));
    for (std::span<const SinkObject> rest{objects};;) {
      const SinkProgress progress =
          opened->sink->write({position, rest, is_in_doubt ? rest.size() : 0});
      rest = rest.subspan(progress.written);
      if (std::exchange(position, progress.position) == progress.position) return;
    }
  }
  void append(std::string_view text) const { std::ofstream{file, std::ios::app} << text; }

  SinkFolder folder;
  std::filesystem::path file = folder.path / "out";
  std::optional<OpenedSink> opened;
  std::string position;
};

TEST_F(FileSinkTest, KeepsWhatOthersHaveWrittenEvenIfItLooksLikeItsOwn) {
  append("a\n");
  write({"a\n", "", "b\n"});
  append("c\n");
  write({"c\n"});
  EXPECT_EQ(folder.read("out"), "a\na\nb\nc\nc\n");
}

TEST_F(FileSinkTest, GoesOnInTheFileThatHasTheName) {
  write({"one\n"});
  std::filesystem::rename(file, folder.path / "out.1");
  write({"two\n"});
  EXPECT_EQ(folder.read("out.1") + "|" + folder.read("out"), "one\n|two\n");
  std::filesystem::resize_file(file, 0);
  write({"three\n"});
  EXPECT_EQ(folder.read("out"), "three\n");
  std::filesystem::remove(file);
  write({"four\n"});
  EXPECT_EQ(folder.read("out"), "four\n");
}

TEST_F(FileSinkTest, WritesAnObjectAgainWholeIfOthersHaveWrittenAfterItsStart) {
  write({});
  append("one\ntw|other\n");
  opened.reset();
  write({"one\n", "two\n"}, true);
  EXPECT_EQ(folder.read("out"), "one\ntw|other\ntwo\n");
}

TEST_F(FileSinkTest, KnowsACopyOfItsFile) {
  write({"one\n"});
  opened.reset();
  append("two\nth");
  replace_file(file, folder.read("out"));
  write({"two\n", "three\n"}, true);
  EXPECT_EQ(folder.read("out"), "one\ntwo\nthree\n");
}

TEST_F(FileSinkTest, WritesMoreObjectsThanOneSystemCallTakes) {
  write(std::vector<std::string_view>(5000, "ab"));
  EXPECT_EQ(folder.read("out").size(), 10'000U);
}

TEST_F(FileSinkTest, ASecondSinkWaitsUntilTheFirstHasGone) {
  write({"first\n"});
  OpenedSink second{file_app(file)};
  const std::vector<SinkObject> objects{{"second\n"}};
  const std::string start = second.sink->write({}).position;
  EXPECT_THAT(
      [&] {
        second.sink->write({start, objects});
      },
      ThrowsMessage<Error>(HasSubstr("another sink writes to")));
  opened.reset();
  EXPECT_EQ(second.sink->write({start, objects}).written, 1U);
  EXPECT_EQ(folder.read("out"), "first\nsecond\n");
}

TEST_F(FileSinkTest, RefusesWhatIsNoFileAndMakesNothingBeforeItsFirstWrite) {
  const auto refuses = [](const std::filesystem::path& path, const char* words) {
    EXPECT_THAT([&] { OpenedSink{file_app(path)}; }, ThrowsMessage<UsageError>(HasSubstr(words)));
  };
  ASSERT_EQ(::mkfifo((folder.path / "pipe").c_str(), 0600), 0);
  refuses(folder.path / "pipe", "is not a regular file");
  refuses(folder.path / "none/out", "does not exist");
  refuses(folder.path, "Is a directory");
  refuses(folder.path / "", "must name a file");
  opened.emplace(file_app(file));
  EXPECT_FALSE(std::filesystem::exists(file));
}

}  // namespace
}  // namespace sakia::impl
