// Each parser must give the same for a body however that is split.
#include "net/http/multipart.hpp"
#include "net/http/object_stream.hpp"
#include "net/http/request_parser.hpp"
#include "net/http/syntax_check.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

using namespace std::literals;

class Parsers : public testing::Test {
 protected:
  static constexpr int rounds = 500;

  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::string made_of(const std::vector<std::string>& words, std::size_t most) {
    std::string text;
    for (std::size_t count = below(most + 1); count > 0; --count)
      text += words[below(words.size())];
    return text;
  }

  /// Each piece is a string of its own, so that a sanitizer sees a read past its end.
  template <class Parser>
  void feed_in_pieces(Parser& parser, std::string_view bytes) {
    const std::size_t largest = std::size_t{1} << below(9);
    while (!bytes.empty()) {
      const std::string piece{bytes.substr(0, 1 + below(largest))};
      bytes.remove_prefix(piece.size());
      parser.feed(piece);
    }
    parser.finish();
  }

  /// Its fault, or "". Two splits must agree on whether there is one.
  std::string fault_of(std::unique_ptr<SyntaxCheck> (*make)(), std::string_view bytes) {
    std::array<std::string, 2> faults;
    for (std::string& fault : faults) {
      try {
        feed_in_pieces(*make(), bytes);
      } catch (const UsageError& error) {
        fault = error.what();
      }
    }
    EXPECT_EQ(faults[0], faults[1]);
    return faults[0];
  }

 private:
  std::mt19937_64 random_{2031};
};

using Objects = std::vector<std::pair<ObjectHead, std::string>>;

struct Gathered final : ObjectSink {
  void begin_object(ObjectHead head) override { open.emplace(std::move(head), ""); }
  void append(std::string_view bytes) override { open.value().second += bytes; }
  void end_object() override { objects.push_back(std::exchange(open, std::nullopt).value()); }

  std::optional<Objects::value_type> open;
  Objects objects;
};

TEST_F(Parsers, ObjectsComeBackAsTheyWereWritten) {
  const std::vector<std::string> words{"a", "\0"s, "\x94", "\xc4\xff", std::string(200, 'x')};
  for (int round = 0; round < rounds; ++round) {
    Objects objects(below(5));
    std::string body;
    std::size_t last_start = 0;
    for (auto& [head, bytes] : objects) {
      bytes = made_of(words, 6);
      head = {made_of(words, 4), made_of(words, 1), std::nullopt, bytes.size()};
      if (below(2) == 0) head.event_time = Time{Duration{below(SIZE_MAX)}};
      last_start = body.size();
      body += encode_object_head(head.key, head.group, head.event_time, bytes.size()) + bytes;
    }
    Gathered sink;
    ObjectStreamParser parser{sink};
    feed_in_pieces(parser, body);
    ASSERT_EQ(sink.objects, objects);

    if (objects.empty()) continue;
    body.resize(last_start + 1 + below(body.size() - last_start - 1));
    ObjectStreamParser of_cut_body{sink};
    ASSERT_THROW(feed_in_pieces(of_cut_body, body), UsageError);
  }
}

TEST_F(Parsers, ObjectsTakeEveryEncodingOfTheirHead) {
  Gathered sink;
  ObjectStreamParser parser{sink};
  feed_in_pieces(parser, "\x94\xa1k\xd9\x01g\xff\x01!\xdc\0\x04\xc5\0\0\xa0\xd1\xff\0\xcc\0"sv);
  EXPECT_EQ(sink.objects,
            (Objects{{{"k", "g", Time{-1ns}, 1}, "!"}, {{"", "", Time{-256ns}, 0}, ""}}));

  for (const auto bad : {"\x93\xa0\xa0\xc0"sv, "\x94\x01\xa0\xc0\0"sv, "\x94\xa0\xa0\xc0\xc0"sv,
                         "\x94\xa0\xa0\xc0\xff"sv, "\x94\xa0\xa0\xc2\0"sv, "\x94\xc6\0\1\0\1"sv,
                         "\x94\xa0\xa0\xc0\xcf\x80\0\0\0\0\0\0\0"sv}) {
    EXPECT_THROW(ObjectStreamParser{sink}.feed(bad), UsageError);
  }
}

TEST_F(Parsers, PartsKeepWhatOnlyLooksLikeTheBoundary) {
  const std::vector<std::string> words{"\r",       "\n",      "\r\n",   "--",
                                       "\r\n--ab", "\r\n--a", "x--abc", "\0"s};
  for (int round = 0; round < rounds; ++round) {
    Objects objects(below(4));
    std::string body = made_of({"a preamble\r\n"}, 1);
    for (auto& [head, bytes] : objects) {
      head.key = made_of({"k", ";", " "}, 3);
      bytes = made_of(words, 12);
      body += "--abc" + made_of({" ", "\t"}, 2) + "\r\n";
      if (!head.key.empty())
        body += "content-disposition: form-data; name=\"" + head.key + "\"\r\n";
      body += "\r\n" + bytes + "\r\n";
    }
    body += "--abc--";
    Gathered sink;
    MultipartParser parser{"multipart/form-data; boundary=abc", sink};
    feed_in_pieces(parser, body + made_of({"\r\n", "an epilogue"}, 2));
    ASSERT_EQ(sink.objects, objects);

    MultipartParser of_cut_body{"multipart/mixed; BOUNDARY=\"abc\"", sink};
    ASSERT_THROW(feed_in_pieces(of_cut_body, body.substr(0, below(body.size()))), UsageError);
  }
}

TEST_F(Parsers, APartIsKeyedByItsFileNameOrElseItsName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(name=plain)", "plain"},
      {R"(name="n"; filename="a/b.txt")", "a/b.txt"},
      {R"(filename=""; name="n")", "n"},
      {R"(name="x; filename=y")", "x; filename=y"},
      {R"(filename="C:\dir \"q\" \\")", R"(C:\dir "q" \)"},
      {R"(filename="e"; filename*=UTF-8''%C3%A9)", "é"},
      {"name=n;\r\n filename=folded", "folded"}};
  for (const auto& [parameters, key] : cases) {
    Gathered sink;
    MultipartParser parser{"multipart/form-data; boundary=b", sink};
    feed_in_pieces(parser,
                   "--b\r\nContent-Disposition: form-data; " + parameters + "\r\n\r\n\r\n--b--");
    EXPECT_EQ(sink.objects.at(0).first.key, key);
  }
}

/// Feeds a `RequestParser` as a connection does, and notes each request as text.
struct Requests {
  void feed(std::string_view bytes) {
    std::string_view input = unparsed.append(bytes);
    for (;;) {
      if (parser.is_done()) {
        const HttpRequest* head = parser.read_head(input);
        if (head == nullptr) break;
        seen.push_back(std::string{head->target}.append(head->field("x").value_or("")));
      } else {
        const std::string_view piece = parser.read_body(input);
        if (piece.empty() && !parser.is_done()) break;
        seen.back() += piece;
      }
    }
    unparsed = std::string{input};
  }
  void finish() const { EXPECT_TRUE(parser.is_done() && unparsed.empty()); }

  HttpLimits limits{.body_size = 100, .header_size = 200, .target_size = 50};
  RequestParser parser{limits};
  std::string unparsed;
  std::vector<std::string> seen;
};

TEST_F(Parsers, PipelinedRequestsStayApart) {
  for (int round = 0; round < 4 * rounds; ++round) {
    std::vector<std::string> sent(1 + below(3));
    std::string stream;
    for (std::string& request : sent) {
      const std::string value = made_of({"v"}, 3);
      stream += made_of({"\r\n"}, 1) + "POST /t HTTP/1.1\r\nHost: h\r\nX: " + value + "\r\n";
      request = "/t" + value;
      const bool is_chunked = below(2) == 0;
      if (is_chunked) stream += "Transfer-Encoding: chunked\r\n\r\n";
      for (std::size_t count = is_chunked ? below(3) : 1; count > 0; --count) {
        const std::string bytes = made_of({"\r\n", "0"}, 4) + (is_chunked ? "\n" : "");
        const std::string size = std::to_string(bytes.size());
        stream += is_chunked ? size + made_of({";e=1"}, 1) + "\r\n" + bytes + "\r\n"
                             : "Content-Length: " + size + "\r\n\r\n" + bytes;
        request += bytes;
      }
      if (is_chunked)
        stream += "0" + made_of({";e"}, 1) + "\r\n" + made_of({"X: t\r\n"}, 2) + "\r\n";
    }
    Requests requests;
    feed_in_pieces(requests, stream);
    ASSERT_EQ(requests.seen, sent) << stream;
  }
}

TEST_F(Parsers, AFaultyRequestGetsItsStatus) {
  const std::string start = "POST / HTTP/1.1\r\nHost: h\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  std::string many_fields;
  for (int i = 0; i < 40; ++i) many_fields += "A: b\r\n";
  const std::vector<std::pair<std::string, int>> cases{
      {"\x16\x03\x01", 400},
      {"\n", 400},
      {"GET / HTTP/1.1\nHost: h\n\n", 400},
      {"GET /\r\n\r\n", 400},
      {"GET / HTTP/1.1\r\n\r\n", 400},
      {"PRI * HTTP/2.0\r\n\r\n", 400},
      {start + "Host: again\r\n\r\n", 400},
      {start + "A : b\r\n\r\n", 400},
      {start + "A: b\r\n folded\r\n\r\n", 400},
      {start + "Content-Length: -1\r\n\r\n", 400},
      {start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
      {start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {start + "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", 400},
      {start + "Transfer-Encoding: gzip\r\n\r\n", 400},
      {start + "Transfer-Encoding: gzip, chunked\r\n\r\n", 400},
      {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {chunked + "z\r\n", 400},
      {chunked + "1\r\nab\r\n0\r\n\r\n", 400},
      {start + "Content-Length: 101\r\n\r\n", 413},
      {chunked + "40\r\n" + std::string(64, 'x') + "\r\n40\r\n", 413},
      {"GET /" + std::string(50, 'x') + " HTTP/1.1\r\nHost: h\r\n\r\n", 414},
      {"GET /" + std::string(200, 'x'), 414},
      {start + "Expect: more\r\n\r\n", 417},
      {start + many_fields, 431},
      {chunked + "0\r\n" + many_fields, 431},
      {chunked + "1;" + std::string(300, 'e'), 431}};
  for (const auto& [stream, status] : cases) {
    for (int round = 0; round < 20; ++round) {
      try {
        Requests requests;
        feed_in_pieces(requests, stream);
        FAIL() << stream;
      } catch (const HttpError& error) {
        ASSERT_EQ(error.status(), status) << stream;
      }
    }
  }
}

TEST_F(Parsers, JsonIsOneValue) {
  for (const char* good : {"0", "-0.5e+10", "1E9", " true\r\n", "null", "[]", "{ }",
                           R"("\u00e9\"\\")", R"({"a": [1, {"b": false}], "": "é𝄞"})"}) {
    EXPECT_EQ(fault_of(make_json_check, good), "") << good;
  }
  for (const char* bad :
       {" ",           "01",      "1.",        "-",           "1e",           "1.2.3",
        "+1",          "tru",     "nulll",     "NaN",         "[1,]",         "[1 2]",
        "[}",          "{1:2}",   R"({"a"})",  R"({"a":1,})", "{} {}",        "1,2",
        "\"\n\"",      R"("\x")", R"("\u12")", "\"a",         "\"\xc0\x80\"", "\"\xed\xa0\x80\"",
        "\"\xe2\x82\""}) {
    EXPECT_NE(fault_of(make_json_check, bad), "") << bad;
  }
  EXPECT_EQ(fault_of(make_json_check, "[1, x]"),
            R"(the body is not valid JSON at byte 4: unexpected "x")");
  EXPECT_NE(fault_of(make_json_check, "\xef\xbb\xbf{}").find("byte-order mark"), std::string::npos);
  EXPECT_NE(fault_of(make_json_check, "{}\r\n{}").find("JSON Lines"), std::string::npos);
  EXPECT_EQ(fault_of(make_json_check, std::string(10'000, '[') + std::string(10'000, ']')), "");
  EXPECT_NE(fault_of(make_json_check, std::string(10'001, '[') + std::string(10'001, ']')), "");
}

TEST_F(Parsers, MsgpackIsOneValue) {
  const std::vector<std::string> values{"\x7f",           "\xe0",         "\xc0",
                                        "\xc3",           "\x90",         "\x81\x01\x92\x02\x03",
                                        "\xa2hi",         "\xc4\x01x",    "\xc5\0\0"s,
                                        "\xc7\x01\x05x",  "\xca....",     "\xcb........",
                                        "\xcc.",          "\xd1..",       "\xd3........",
                                        "\xd4\x01.",      "\xd6\xff....", "\xd9\x01s",
                                        "\xdb\0\0\0\1s"s, "\xdc\0\1\1"s,  "\xdf\0\0\0\1\1\2"s};
  for (const std::string& value : values) {
    EXPECT_EQ(fault_of(make_msgpack_check, value), "");
    EXPECT_NE(fault_of(make_msgpack_check, value + "\x01"), "");
    EXPECT_NE(fault_of(make_msgpack_check, value.substr(0, value.size() - 1)), "");
  }
  EXPECT_NE(fault_of(make_msgpack_check, "\xc1"), "");
  EXPECT_NE(fault_of(make_msgpack_check, "\xdd\xff\xff\xff\xff"), "");
}

}  // namespace
}  // namespace sakia::impl
