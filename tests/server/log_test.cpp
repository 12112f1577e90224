#include "core/fd.hpp"
#include "server/log/server_log.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

namespace sakia::impl {
namespace {

using namespace std::literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

std::vector<std::uint64_t> numbers(const LogPage& page) {
  std::vector<std::uint64_t> found(page.lines.size());
  std::ranges::transform(page.lines, found.begin(), &LogLine::number);
  return found;
}

TEST(LogRing, PagesThroughWhatItStillHolds) {
  LogRing ring{6, 1000};
  for (std::uint64_t n = 1; n <= 10; ++n) {
    ring.add({.app = n % 2 == 0 ? "even" : "odd", .request = RequestId{0, n / 3}});
  }
  EXPECT_THAT(numbers(ring.read({.limit = 2})), ElementsAre(9, 10));
  EXPECT_THAT(numbers(ring.read({.app = "even", .request = RequestId{0, 2}})), ElementsAre(6, 8));

  LogPage page = ring.read({.app = "odd", .after = 1, .limit = 2});
  EXPECT_THAT(numbers(page), ElementsAre(5, 7));
  EXPECT_EQ(page.dropped, 3);
  page = ring.read({.app = "odd", .after = page.next});
  EXPECT_THAT(numbers(page), ElementsAre(9));
  EXPECT_EQ(page.dropped, 0);
  EXPECT_EQ(page.next, 10);
  EXPECT_THAT(numbers(ring.read({.after = 10})), ElementsAre());
  EXPECT_THAT(numbers(ring.read({.after = 11, .limit = 1})), ElementsAre(5));

  ring.add({.message = std::string(995, 'x')});
  EXPECT_THAT(numbers(ring.read({})), ElementsAre(10, 11));
}

class ServerLogTest : public testing::Test {
 protected:
  ServerLog& open(LogFormat format) {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
    read_end_ = Fd{ends[0]};
    write_end_ = Fd{ends[1]};
    return log_.emplace(LogOptions{.format = format, .descriptor = ends[1]});
  }

  [[nodiscard]] std::string read_at_least(std::size_t size) const {
    std::string text;
    std::array<char, 4096> part{};
    while (text.size() < size) {
      text.append(part.data(), ::read(read_end_.get(), part.data(), part.size()));
    }
    return text;
  }

  [[nodiscard]] std::string read_until(std::string_view end) const {
    std::string text;
    while (!text.ends_with(end)) text += read_at_least(1);
    return text;
  }

  static void log_hostile_text() {
    log(LogLevel::debug, "below the level");
    log(LogLevel::warn, "a\n\"b\"\x1b\0\xff é\u2028%v{}"sv, {"x: y", RequestId{1, 2}, "f"});
  }

  Fd read_end_;
  Fd write_end_;
  std::optional<ServerLog> log_;
};

TEST_F(ServerLogTest, AnEntryIsOnePlainLine) {
  open(LogFormat::plain);
  log_hostile_text();
  EXPECT_EQ(read_until("\n").substr("2000-01-01T00:00:00.000000"sv.size()),
            R"(Z warn app="x: y" request=0000000000000001-2 function=f: )"
            R"(a\n"b"\x1b\x00\xff é\xe2\x80\xa8%v{})"
            "\n");
}

TEST_F(ServerLogTest, AnEntryIsOneLineOfJson) {
  open(LogFormat::json);
  log_hostile_text();
  EXPECT_EQ(read_until("\n").substr(R"({"time":"2000-01-01T00:00:00.000000)"sv.size()),
            R"(Z","level":"warn","app":"x: y","request":"0000000000000001-2","function":"f",)"
            R"("message":"a\n\"b\"\u001b\u0000\ufffd é\u2028%v{}"})"
            "\n");
}

TEST_F(ServerLogTest, ABlockedReaderCostsLinesAndNoTime) {
  ServerLog& server = open(LogFormat::plain);
  constexpr std::uint64_t count = 1000;
  for (std::uint64_t i = 0; i < count; ++i) log(LogLevel::info, std::string(20'000, 'x'));
  EXPECT_EQ(server.read({}).next, count);
  EXPECT_THAT(server.read({}).lines.back().message, EndsWith("x... (cut)"));
  const std::uint64_t unwritten = server.unwritten();
  EXPECT_GT(unwritten, 0);

  // The queue has room again once what was not left out has been read.
  std::string text = read_at_least((count - unwritten) * limits::log_message_size);
  log(LogLevel::info, "end");
  text += read_until("end\n");
  EXPECT_THAT(text, HasSubstr(" lines are left out"));
  EXPECT_EQ(std::ranges::count(text, 'x') / limits::log_message_size, count - unwritten);
}

TEST_F(ServerLogTest, TheListenerHearsOnceAfterEachRead) {
  ServerLog& server = open(LogFormat::plain);
  int calls = 0;
  server.listen([&] { ++calls; });
  for (int round = 1; round <= 2; ++round) {
    const LogPage before = server.read({});
    log(LogLevel::info, "one");
    log(LogLevel::info, "two");
    EXPECT_EQ(calls, round);
    EXPECT_EQ(server.read({.after = before.next}).lines.size(), 2);
  }
}

}  // namespace
}  // namespace sakia::impl
