// Durations, sizes, names and msgpack values, as users write them.
#include <sakia/value.hpp>
#include "core/text.hpp"
#include "core/units.hpp"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Units, ReadsDurations) {
  const std::map<std::string, Duration> cases{
      {"250us", 250us}, {"100ms", 100ms}, {"2s", 2s},       {"5m", 5min}, {"1h", 1h},
      {"0s", 0s},       {"1.5s", 1500ms}, {"0.001us", 1ns}, {"2 s", 2s},  {"87600h", 87600h}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse_duration(text), value) << text;
}

TEST(Units, RefusesWhatIsNoDuration) {
  for (const char* text : {"", "5", "s", "-1s", "+1s", "1.s", ".5s", "1..5s", "1,5s", "1e3s", "2S",
                           "1m30s", "2sec", " 2s", "2s ", "0x10s", "nans"}) {
    EXPECT_THAT([&] { parse_duration(text); }, ThrowsMessage<UsageError>(HasSubstr("100ms, 2s")))
        << text;
  }
  for (const char* text : {"87700h", "18446744074s", "99999999999999999999999999us"}) {
    EXPECT_THAT([&] { parse_duration(text); }, ThrowsMessage<UsageError>(HasSubstr("ten years")))
        << text;
  }
}

TEST(Units, ReadsSizes) {
  const std::map<std::string, std::uint64_t> cases{{"0", 0},
                                                   {"512", 512},
                                                   {"64KiB", 65536},
                                                   {"100MB", 100'000'000},
                                                   {"1.5kB", 1500},
                                                   {"2GiB", 2'147'483'648},
                                                   {"0.5 MiB", 524'288},
                                                   {"1TB", 1'000'000'000'000}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse_size(text), value) << text;
  for (const char* text : {"", "-1", "1G", "1mb", "1,000", "MB", "8388608TiB", "16777216TiB"}) {
    EXPECT_THROW(parse_size(text), UsageError) << text;
  }
}

TEST(Units, Formats) {
  const std::map<Duration, std::string> durations{
      {0s, "0s"},   {500ns, "0.5us"}, {300ms, "300ms"}, {1500ms, "1.5s"},
      {90s, "90s"}, {5min, "5m"},     {24h, "24h"},     {-2s, "-2s"}};
  for (const auto& [value, text] : durations) EXPECT_EQ(format_duration(value), text);
  const std::map<std::uint64_t, std::string> sizes{
      {0, "0 B"}, {100, "100 B"}, {1024, "1 KiB"}, {3 << 19, "1.5 MiB"}, {10ULL << 30, "10 GiB"}};
  for (const auto& [value, text] : sizes) EXPECT_EQ(format_size(value), text);
}

TEST(Text, QuotesAnyBytesOnOneLine) {
  EXPECT_EQ(quote("größe 語"), "\"größe 語\"");
  EXPECT_EQ(quote("a\"b\\c\n\x1b[2J\0"s), R"("a\"b\\c\n\x1b[2J\x00")");
  // A stray byte, a C1 control, an overlong slash, a surrogate and a cut sequence.
  EXPECT_EQ(printable("\xff\xc2\x9b\xc0\xaf\xed\xa0\x80\xe8\xaa"),
            R"(\xff\xc2\x9b\xc0\xaf\xed\xa0\x80\xe8\xaa)");
}

TEST(Text, CutsLongNamesBetweenCharacters) {
  const std::string start(199, 'a');
  EXPECT_EQ(quote(start + "語語"), '"' + start + "\"... (205 bytes)");
}

TEST(Text, SuggestsTheNearestName) {
  const std::vector<std::string> names{"count", "climb", "merge"};
  EXPECT_EQ(suggest("clmb", names), "; did you mean \"climb\"?");
  EXPECT_EQ(suggest("MEGRE", names), "; did you mean \"merge\"?");
  EXPECT_EQ(suggest("x", {}), "");
}

struct Reading {
  std::string sensor;
  Time at;
  std::vector<double> values;
  MSGPACK_DEFINE_MAP(sensor, at, values)
};

TEST(Value, KeepsStructsAndTimes) {
  const Reading sent{"a", Time{1'700'000'000s + 5ns}, {1.5, -2}};
  const auto received = decode<Reading>(encode(sent));
  EXPECT_EQ(received.sensor, sent.sensor);
  EXPECT_EQ(received.at, sent.at);
  EXPECT_EQ(received.values, sent.values);
}

TEST(Value, HasTheBytesThatOtherLanguagesExpect) {
  EXPECT_EQ(encode(0x01020304), "\xce\x01\x02\x03\x04");
  EXPECT_EQ(decode<double>("\xcb\x3f\xf8\0\0\0\0\0\0"s), 1.5);
}

TEST(Value, ViewsPointIntoTheBytes) {
  const std::string bytes = encode("text");
  EXPECT_EQ(decode<std::string_view>(bytes).data(), bytes.data() + 1);
}

TEST(Value, RefusesAnythingButOneValueOfTheType) {
  const auto refused = [](const std::string& bytes, const char* reason) {
    EXPECT_THAT([&] { decode<int>(bytes); }, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  refused("", "not a msgpack value");
  refused("\xcd\x01", "insufficient bytes");
  refused("\x01\x02", "more bytes follow");
  refused(encode("7"), "another type");
  refused(encode(1LL << 40), "another type");
  refused("\xdd\xff\xff\xff\xff", "claims more elements");
  refused("\xdf\xff\xff\xff\xff", "claims more elements");
  refused(std::string(100'000, '\x91') + '\0', "depth");
  // Each header by itself fits in the bytes, but together they do not.
  std::string nested;
  for (int i = 0; i < 1000; ++i) nested += "\xdc\x0b\x01";
  refused(nested, "claims more elements");
}

TEST(Value, DamagedBytesGiveAValueOrAnError) {
  const std::string sound = encode(Reading{"sensor", Time{5s}, {1, 2, 3}});
  std::mt19937 random{1};
  int refusals = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = sound;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      decode<Reading>(bytes);
    } catch (const Error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 100);
}

}  // namespace
}  // namespace sakia::impl
