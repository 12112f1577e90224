#include "connectors/file_source.hpp"

#include <sakia/source.hpp>
#include "connectors/line_cleaner.hpp"
#include "core/file.hpp"
#include "tests/support/in_folder.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <fstream>
#include <random>

namespace sakia::impl {
namespace {

using testing::HasSubstr;

class SourceFolderContext final : public ConnectorContext {
 public:
  [[nodiscard]] std::string app() const override { return "app"; }
  [[nodiscard]] std::string name() const override { return "source"; }
  [[nodiscard]] bool is_bounded() const override { return bounded; }
  [[nodiscard]] std::string secret(std::string_view /*name*/) const override { return {}; }
  [[nodiscard]] int open_file(const std::filesystem::path& path, int flags) const override {
    return ::open((folder / path).c_str(), flags | O_CLOEXEC);
  }
  [[nodiscard]] bool may_connect(const sockaddr& /*address*/) const override { return false; }
  void warn(std::string_view /*text*/) const override {}

  std::filesystem::path folder;
  bool bounded = false;
};

/// Keeps each state that a server could have stored.
class LineOutput final : public SourceOutput {
 public:
  struct State {
    SourcePositions positions;
    std::size_t size = 0;  ///< Of the text.
  };

  void report(const std::string& partition, const PartitionStatus& status) override {
    statuses[partition] = status;
  }
  void remove(const std::string& partition) override {
    positions.erase(partition);
    statuses.erase(partition);
  }
  void send(const std::string& partition, std::span<const SourceRecord> /*none*/,
            std::string position) override {
    positions[partition] = std::move(position);
  }
  std::span<char> reserve(std::size_t size) override { return room_ = std::vector<char>(size); }
  void send_lines(const std::string& partition, const SourceRecord& lines,
                  std::string position) override {
    EXPECT_TRUE(statuses.contains(partition));
    EXPECT_TRUE(lines.bytes.empty() || lines.bytes.ends_with('\n'));
    end_step();
    text += lines.bytes;
    positions[partition] = std::move(position);
    end_step();
  }

  void end_step() { states.push_back({positions, text.size()}); }
  [[nodiscard]] bool is_at_end() const {
    return std::ranges::all_of(
        statuses, [](auto& one) { return one.second.is_at_end || !one.second.error.empty(); });
  }
  [[nodiscard]] std::string errors() const {
    std::string all;
    for (const auto& [partition, status] : statuses) all += status.error;
    return all;
  }

  std::string text;
  SourcePositions positions;
  std::map<std::string, PartitionStatus> statuses;
  std::vector<State> states;

 private:
  std::vector<char> room_;
};

class FileSourceTest : public InFolder {
 protected:
  FileSourceTest() { context.folder = folder; }

  void open(const std::string& path, Settings settings = {}) {
    settings.values["path"] = path;
    source.reset();
    output.statuses.clear();
    source = make_file_source(settings)(context);
    source->start(output.positions);
  }
  /// Returns the text that is new.
  std::string read_all() {
    const std::size_t before = output.text.size();
    source->wake();
    for (int i = 0; source->read(output, {}) && (context.bounded || !output.is_at_end()); ++i) {
      if (i == 10'000) throw Error{"it does not come to its end"};
    }
    output.end_step();
    return output.text.substr(before);
  }
  std::string read_bounded(std::string_view bytes) {
    output.positions.clear();
    context.bounded = true;
    replace_file(folder / "a.log", bytes);
    open("a.log");
    return read_all();
  }

  void append(const std::string& name, std::string_view bytes) {
    std::ofstream{folder / name, std::ios::app} << bytes;
    touch(name);
  }
  void rewrite(const std::string& name, std::string_view bytes) {
    std::ofstream{folder / name} << bytes;
    touch(name);
  }
  /// Tests are quicker than the clock of files.
  void touch(const std::string& name) {
    std::filesystem::last_write_time(folder / name, time_ += std::chrono::seconds{1});
  }
  void rename(const std::string& from, const std::string& to) {
    std::filesystem::rename(folder / from, folder / to);
  }
  void copy(const std::string& from, const std::string& to) {
    rewrite(to, read_file(folder / from));
  }

  SourceFolderContext context;
  LineOutput output;
  std::unique_ptr<StreamSource> source;

 private:
  std::filesystem::file_time_type time_ = std::filesystem::file_time_type::clock::now();
};

TEST_F(FileSourceTest, WaitsForAFileAndForTheEndOfALine) {
  open("a.log");
  EXPECT_EQ(read_all(), "");
  append("a.log", "one\ntw");
  EXPECT_EQ(read_all(), "one\n");
  EXPECT_EQ(output.statuses.begin()->second.lag, 2);
  open("a.log");
  append("a.log", "o\r");
  EXPECT_EQ(read_all(), "two\n");
  append("a.log", "\nthree\r\n");
  EXPECT_EQ(read_all(), "three\n");
}

TEST_F(FileSourceTest, GivesTheLinesOfACleanFileForAnyOther) {
  for (const char* text :
       {"a\n b\n", "a\n b", "a\r\n b\r\n", "a\r b\r", "\ufeffa\n b\n", "\n\na\n \t\n\r\n b\n\n "}) {
    EXPECT_EQ(read_bounded(text), "a\n b\n") << text;
  }
  EXPECT_EQ(read_bounded(std::string(2 << 20, '\0') + "a\n"), "a\n");
  EXPECT_EQ(read_bounded(""), "");
}

TEST_F(FileSourceTest, RefusesWhatIsNoText) {
  using namespace std::string_view_literals;
  EXPECT_EQ(read_bounded("\x1f\x8b\x08\n"), "");
  EXPECT_THAT(output.errors(), HasSubstr("\"a.log\" is compressed or an archive (gzip)"));
  for (const auto text : {"\xff\xfe"
                          "a\0\n\0"sv,
                          "a\0\n\0"sv, "\0a\0\n"sv, "a\0b\0"sv}) {
    EXPECT_EQ(read_bounded(text), "");
    EXPECT_THAT(output.errors(), HasSubstr("UTF-16"));
  }
}

TEST_F(FileSourceTest, StopsOneFileAtALineThatIsTooLong) {
  const std::string long_line = std::string(3 << 20, 'x') + "\n";
  append("a.log", "one\n" + long_line + "two\n");
  append("b.log", "other\n");
  open("*.log", {{"max_line", (3 << 20) - 1}});
  EXPECT_EQ(read_all(), "one\nother\n");
  EXPECT_THAT(output.errors(), HasSubstr("at byte 4; raise the source's \"max_line\""));
  open("*.log", {{"max_line", 3 << 20}});
  EXPECT_EQ(read_all(), long_line + "two\n");
}

TEST_F(FileSourceTest, ReadsAFileAgainThatHasBeenRewritten) {
  open("a.log");
  for (const char* text : {"one\n", "two\n", "longer\n", "x\n"}) {
    rewrite("a.log", text);
    EXPECT_EQ(read_all(), text);
  }
  replace_file(folder / "a.log", "x\nmore\n");
  EXPECT_EQ(read_all(), "more\n");
}

TEST_F(FileSourceTest, ReadsADeletedFileToItsEndFirst) {
  append("a.log", "one\n");
  open("a.log");
  EXPECT_EQ(read_all(), "one\n");
  append("a.log", "two\n");
  std::filesystem::remove(folder / "a.log");
  append("a.log", "three\n");
  EXPECT_EQ(read_all(), "two\nthree\n");
}

TEST_F(FileSourceTest, KnowsFilesThatAreRenamedOrEqualOrLinked) {
  append("a.log", "same\n");
  append("b.log", "same\n");
  append("c.txt", "other\n");
  std::filesystem::create_symlink("a.log", folder / "link.log");
  open("*.log");
  EXPECT_EQ(read_all(), "same\nsame\n");
  rename("b.log", "z.log");
  EXPECT_EQ(read_all(), "");
  source.reset();
  rename("z.log", "y.log");
  append("y.log", "more\n");
  open("*.log");
  EXPECT_EQ(read_all(), "more\n");
}

TEST_F(FileSourceTest, KeepsPositionsThroughAChangeOfItsPath) {
  append("a.log", "a\n");
  append("b.log", "b\n");
  std::string all;
  for (const char* path : {"a.log", "b.log", "a.log", "*.log"}) {
    open(path);
    all += read_all();
  }
  EXPECT_EQ(all, "a\nb\n");
}

TEST_F(FileSourceTest, ReadsMoreFilesThanItKeepsOpen) {
  for (int i = 0; i < 300; ++i) append(std::to_string(i) + ".log", "a\n");
  open("*.log");
  EXPECT_EQ(read_all().size(), 600);
  for (int i = 0; i < 300; ++i) append(std::to_string(i) + ".log", "b\n");
  EXPECT_EQ(read_all().size(), 600);
}

/// One log that is written, rotated and read at random, with crashes that lose what is not stored.
class RandomLog : public FileSourceTest, public testing::WithParamInterface<unsigned> {
 protected:
  void write_line() {
    finish_line();
    const std::string line = std::to_string(++count) + std::string(random() % 700, 'x') + "\n";
    written += line;
    const std::size_t part = random() % 3 == 0 ? random() % line.size() : line.size();
    append("a.log", line.substr(0, part));
    rest_of_line = line.substr(part);
  }
  void finish_line() {
    if (!rest_of_line.empty()) append("a.log", std::exchange(rest_of_line, {}));
  }
  void read_some() {
    for (auto left = random() % 3; left > 0 && source; --left) {
      if (random() % 2 == 0) source->wake();
      source->read(output, {});
      output.end_step();
    }
  }
  void read_and_store() {
    if (!source) open(path);
    read_all();
    output.states = {output.states.back()};
  }

  void rotate() {
    finish_line();
    for (int i = rotations++; i > 0; --i) {
      rename("a.log." + std::to_string(i), "a.log." + std::to_string(i + 1));
      read_some();
    }
    const bool copies = random() % 2 == 0;
    copies ? copy("a.log", "a.log.1") : rename("a.log", "a.log.1");
    read_some();
    if (copies && random() % 3 == 0) {
      write_line();  // The copy lacks it.
      finish_line();
      read_and_store();
    }
    rewrite("a.log", "");
  }

  void crash() {
    source.reset();
    const LineOutput::State stored = output.states[random() % output.states.size()];
    output.text.resize(stored.size);
    output.positions = stored.positions;
    output.states = {stored};
  }

  std::mt19937 random{GetParam()};
  const std::string path = GetParam() % 2 == 0 ? "a.log" : "a.log*";
  std::string written;
  std::string rest_of_line;
  int count = 0;
  int rotations = 0;
};

TEST_P(RandomLog, IsReadOnceAndInOrder) {
  rewrite("a.log", "");
  read_and_store();
  for (int step = 0; step < 80; ++step) {
    const auto choice = random() % 12;
    if (choice < 5) write_line();
    if (choice == 5) rotate();
    if (choice == 6) crash();
    if (choice > 6 && !source) open(path);
    if (choice > 7) read_some();
  }
  finish_line();
  read_and_store();
  const auto numbers = [](std::string text) {
    std::erase(text, 'x');
    return text;
  };
  ASSERT_EQ(numbers(output.text), numbers(written));
  EXPECT_EQ(output.text, written);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomLog, testing::Range(0U, 60U));

}  // namespace
}  // namespace sakia::impl
