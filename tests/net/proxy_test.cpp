// A proxy between two sockets on which the tests write the bytes themselves.
#include "core/clock.hpp"
#include "net/http/http_server.hpp"
#include "net/http/proxy_call.hpp"
#include "net/peer/certificates.hpp"
#include "net/run_on.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using Sent = CallFailure::Sent;

constexpr std::size_t kept_in_tests = 1000;

struct RawSocket {
  /// How much it has taken.
  std::size_t offer(std::string_view bytes) {
    return std::max<ssize_t>(::send(fd.get(), bytes.data(), bytes.size(), MSG_DONTWAIT), 0);
  }

  void take_in() {
    std::array<char, 65536> buffer;
    const ssize_t size = ::recv(fd.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size > 0) received.append(buffer.data(), size);
    is_reset |= size < 0 && errno == ECONNRESET;
    has_ended |= size == 0 || is_reset;
  }

  Fd fd;
  std::string received;
  bool has_ended = false;
  bool is_reset = false;
};

/// Tries again after 421, and answers 502 after a setback.
class TestProxyCall final : public ProxyCall {
 public:
  TestProxyCall(HttpClient& client, const HttpRequest& request, const Responder& responder,
                const Upstream& upstream, std::vector<Sent>& setbacks)
      : ProxyCall{client, {request, kept_in_tests, {"Secret"}}, responder},
        upstream_{upstream},
        setbacks_{setbacks} {}

 private:
  void on_ready() override { try_at(upstream_); }
  void on_setback(const CallFailure& failure) override {
    setbacks_.push_back(failure.sent);
    answer({.status = 502, .body = failure.text + "."});
  }
  bool passes(const ResponseHead& head) override { return head.status != 421; }
  void on_turned_down(int) override {
    is_body_at_hand() ? on_ready() : answer({.status = 503, .body = "not kept."});
  }

  const Upstream& upstream_;
  std::vector<Sent>& setbacks_;
};

struct GreetingHandler final : HttpHandler {
  void on_request(const HttpRequest&, const Responder& responder) override {
    responder.send({.body = "hello."});
  }
  HttpResponse explain(const std::exception&) override { return {.status = 400}; }
};

class Proxying : public testing::Test, private HttpHandler {
 protected:
  Proxying() {
    std::signal(SIGPIPE, SIG_IGN);
    Listener front = Listener::open({"127.0.0.1", 0});
    port_ = front.address.port;
    run_on(loop, [&] {
      client_.emplace(loop);
      server_.emplace(loop, std::move(front.socket), std::nullopt, HttpLimits{},
                      static_cast<HttpHandler&>(*this));
    });
  }

  ~Proxying() override {
    run_on(loop, [this] {
      server_.reset();
      calls_.clear();
      client_.reset();
      tls_origin.reset();
    });
  }

  void until(const std::function<bool()>& condition) {
    for (const Duration deadline = uptime() + 60s; !condition(); std::this_thread::yield()) {
      if (uptime() > deadline) throw Error{"waited in vain"};
      run_on(loop, [] {});
    }
  }

  RawSocket call(std::string_view bytes) {
    RawSocket caller{Fd{::socket(AF_INET, SOCK_STREAM, 0)}};
    const sockaddr_in address{AF_INET, htons(port_), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(
        ::connect(caller.fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    caller.offer(bytes);
    return caller;
  }

  RawSocket accept() {
    Fd fd;
    until([&] { return !!(fd = Fd{::accept(listener.socket.get(), nullptr, nullptr)}); });
    return {std::move(fd)};
  }

  /// What comes up to and with `end`, or up to the connection's end.
  std::string read(RawSocket& socket, std::string_view end = "\r\n\r\n") {
    until([&] {
      socket.take_in();
      return socket.has_ended || socket.received.find(end) != std::string::npos;
    });
    const std::size_t size = std::min(socket.received.find(end), socket.received.size());
    std::string text = socket.received.substr(0, size + end.size());
    socket.received.erase(0, text.size());
    return text;
  }

  std::string read_to_end(RawSocket& socket) { return read(socket, "no such text"); }

  /// Writes while `to` does not read, until that blocks, and then has all of `size` go through.
  void expect_back_pressure(RawSocket& from, RawSocket& to, std::uint64_t size) {
    std::string pattern(251 * 1024, 0);
    for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = static_cast<char>(i % 251);
    std::uint64_t sent = 0;
    const auto send_more = [&] {
      const std::size_t taken =
          from.offer(std::string_view{pattern}.substr(sent % 251, size - sent));
      sent += taken;
      return taken > 0;
    };
    int refusals = 0;
    until([&] { return (refusals = send_more() ? 0 : refusals + 1) == 1000; });
    EXPECT_LT(sent, size / 2);
    std::uint64_t got = 0;
    until([&] {
      send_more();
      to.take_in();
      EXPECT_TRUE(std::string_view{pattern}.substr(got % 251).starts_with(to.received));
      got += std::exchange(to.received, {}).size();
      return got >= size || to.has_ended;
    });
    EXPECT_EQ(got, size);
  }

  Listener listener = Listener::open({"127.0.0.1", 0});
  Upstream upstream{
      .address = listener.address, .connect_time = 60s, .continue_time = std::nullopt};
  Loop loop{"test"};
  std::vector<Sent> setbacks;
  GreetingHandler greeting;
  std::optional<HttpServer> tls_origin;

 private:
  void on_request(const HttpRequest& request, const Responder& responder) override {
    calls_.push_back(
        std::make_shared<TestProxyCall>(*client_, request, responder, upstream, setbacks));
    calls_.back()->begin();
  }
  HttpResponse explain(const std::exception& error) override {
    return {.status = 400, .body = error.what()};
  }

  std::optional<HttpClient> client_;
  std::vector<std::shared_ptr<ProxyCall>> calls_;
  std::optional<HttpServer> server_;
  std::uint16_t port_ = 0;
};

constexpr std::string_view plain_get = "GET / HTTP/1.1\r\nHost: h\r\n\r\n";
constexpr std::string_view chunked_post =
    "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
constexpr std::string_view misdirected = "HTTP/1.1 421 No\r\nContent-Length: 0\r\n\r\n";

TEST_F(Proxying, PassesOnlyWhatIsForTheOtherEnd) {
  RawSocket caller = call(
      "POST http://site:8/a?b HTTP/1.1\r\nHost: h\r\nconnection: X-Mine , keep-alive\r\n"
      "x-mine: 1\r\nTE: trailers\r\nUpgrade: h2c\r\nProxy-Authorization: p\r\nSECRET: s\r\n"
      "Via: 1.1 other\r\nAccept: a\r\nAccept: b\r\nContent-Length: 3\r\n\r\nhi.");
  RawSocket server = accept();
  EXPECT_EQ(read(server, "hi."),
            "POST /a?b HTTP/1.1\r\nHost: site:8\r\nVia: 1.1 other\r\nAccept: a\r\nAccept: b\r\n"
            "Via: 1.1 sakia\r\nContent-Length: 3\r\n\r\nhi.");
  server.offer(
      "HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 201 Made\r\nDate: then\r\nSet-Cookie: a\r\n"
      "Connection: X-Its\r\nX-Its: 1\r\nKeep-Alive: timeout=5\r\nSet-Cookie: b\r\n"
      "X-Folded: a\r\n b\r\nContent-Length: 3\r\n\r\nho.");
  EXPECT_EQ(read(caller, "ho."),
            "HTTP/1.1 103 Early Hints\r\n\r\n"
            "HTTP/1.1 201 Created\r\nDate: then\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n"
            "X-Folded: a b\r\nContent-Length: 3\r\n\r\nho.");
}

TEST_F(Proxying, ChunksGoOnAsTheyCome) {
  RawSocket caller = call(chunked_post);
  RawSocket server = accept();
  EXPECT_THAT(read(server), EndsWith("Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"));
  server.offer(go_on);
  caller.offer("2;x=y\r\nhi\r\n");
  EXPECT_EQ(read(server, "hi\r\n"), "2\r\nhi\r\n");
  caller.offer("0\r\nTrailing: t\r\n\r\n");
  EXPECT_EQ(read(server), "0\r\n\r\n");

  server.offer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_THAT(read(caller), AllOf(HasSubstr("Date: "), EndsWith("chunked\r\n\r\n")));
  server.offer("a\r\n0123456789\r\n");
  EXPECT_EQ(read(caller, "9\r\n"), "a\r\n0123456789\r\n");
  server.offer("0\r\n\r\n");
  EXPECT_EQ(read(caller), "0\r\n\r\n");
}

TEST_F(Proxying, ABodyThatEndsWithItsConnectionIsFramedForTheCaller) {
  for (const auto& [request, end] :
       {std::pair{plain_get, "\r\n\r\n3\r\nall\r\n0\r\n\r\n"},
        {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "Connection: close\r\n\r\nall"}}) {
    RawSocket caller = call(request);
    RawSocket server = accept();
    EXPECT_THAT(read(server), HasSubstr("\r\nHost: "));
    server.offer("HTTP/1.0 200 OK\r\n\r\nall");
    server = {};
    EXPECT_THAT(read(caller, end), EndsWith(end));
    EXPECT_FALSE(caller.is_reset);
  }
}

TEST_F(Proxying, AnswersWithNoBodyKeepBothConnections) {
  RawSocket caller = call("HEAD / HTTP/1.1\r\nHost: h\r\n\r\n");
  RawSocket server = accept();
  read(server);
  server.offer("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n");
  EXPECT_THAT(read(caller), EndsWith("Content-Length: 7\r\n\r\n"));
  for (const std::string status : {"304", "204"}) {
    caller.offer(plain_get);
    EXPECT_THAT(read(server), StartsWith("GET / "));
    server.offer("HTTP/1.1 " + status + " None\r\n\r\n");
    EXPECT_THAT(read(caller), AllOf(StartsWith("HTTP/1.1 " + status), Not(HasSubstr("chunked"))));
  }
  ::shutdown(server.fd.get(), SHUT_WR);
  EXPECT_EQ(read_to_end(server), "");
  caller.offer(plain_get);
  server = accept();
  EXPECT_THAT(read(server), StartsWith("GET / "));
}

TEST_F(Proxying, EachSideIsHeldToThePaceOfTheOther) {
  constexpr std::uint64_t size = 200 * limits::mib;
  const std::string length = "Content-Length: " + std::to_string(size) + "\r\n\r\n";
  RawSocket caller = call("PUT / HTTP/1.1\r\nHost: h\r\n" + length);
  RawSocket server = accept();
  read(server);
  server.offer(go_on);
  expect_back_pressure(caller, server, size);
  server.offer("HTTP/1.1 200 OK\r\n" + length);
  read(caller);
  expect_back_pressure(server, caller, size);
}

TEST_F(Proxying, ACallerWhoGoesAwayClosesTheCall) {
  for (const char* answer : {"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"}) {
    RawSocket caller = call(plain_get);
    RawSocket server = accept();
    read(server);
    if (server.offer(answer) > 0) read(caller, "part");
    caller = {};
    EXPECT_EQ(read_to_end(server), "");
  }
  EXPECT_THAT(setbacks, ElementsAre());
}

TEST_F(Proxying, ACallerWhoGoesAwayBehindUnreadBytesIsNoticed) {
  RawSocket caller = call(plain_get);
  RawSocket server = accept();
  read(server);
  caller.offer(plain_get);
  std::this_thread::sleep_for(20ms);
  caller = {};
  EXPECT_EQ(read_to_end(server), "");
}

TEST_F(Proxying, AResponseThatBreaksOffNeverLooksWhole) {
  RawSocket caller = call(plain_get);
  RawSocket server = accept();
  read(server);
  server.offer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n");
  read(caller, "part\r\n");
  server = {};
  EXPECT_EQ(read_to_end(caller), "");
  EXPECT_TRUE(caller.is_reset);
}

TEST_F(Proxying, WhatIsNoResponseIsASetback) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  for (const auto& [answer, words] : std::vector<std::pair<std::string, std::string>>{
           {"SSH-2.0\r\n\r\n", "not valid"},
           {ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "not valid"},
           {ok + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "not valid"},
           {ok + "X: a\rb\r\n\r\n", "not valid"},
           {ok + "Transfer-Encoding: gzip, chunked\r\n\r\n", "gzip"},
           {"HTTP/1.1 101 Switching\r\n\r\n", "101"},
           {ok + "X: " + std::string(70'000, 'x'), "limit"}}) {
    RawSocket caller = call(plain_get);
    RawSocket server = accept();
    read(server);
    std::string_view rest = answer;
    until([&] { return rest.remove_prefix(server.offer(rest)), rest.empty(); });
    EXPECT_THAT(read(caller), StartsWith("HTTP/1.1 502"));
    EXPECT_THAT(read(caller, words), EndsWith(words));
  }
}

TEST_F(Proxying, ASetbackTellsHowMuchWasSent) {
  for (const std::string_view request : {plain_get, chunked_post}) {
    RawSocket caller = call(request);
    RawSocket server = accept();
    read(server);
    server = {};
    EXPECT_THAT(read(caller, "connection."), HasSubstr("it has closed the connection"));
  }
  ::shutdown(listener.socket.get(), SHUT_RD);
  RawSocket caller = call(plain_get);
  EXPECT_THAT(read(caller, "refused."), StartsWith("HTTP/1.1 502"));
  EXPECT_THAT(setbacks, ElementsAre(Sent::all, Sent::part, Sent::nothing));
}

TEST_F(Proxying, AnotherTryHasTheWholeBodyOrIsNotMade) {
  RawSocket caller = call(std::string{chunked_post} + "3\r\none\r\n");
  RawSocket first = accept();
  read(first);
  first.offer(misdirected);  // Before any of the body.
  RawSocket second = accept();
  read(second);
  second.offer(go_on);
  read(second, "one\r\n");
  second.offer(misdirected);
  RawSocket third = accept();
  read(third);
  third.offer(go_on);
  EXPECT_EQ(read(third, "one\r\n"), "3\r\none\r\n");
  caller.offer("3e8\r\n" + std::string(kept_in_tests - 1, 'x') + "!\r\n");
  read(third, "!");
  third.offer(misdirected);
  EXPECT_THAT(read(caller, "not kept."), StartsWith("HTTP/1.1 503"));
}

TEST_F(Proxying, ARefusalComesBeforeAnAwaitedBody) {
  RawSocket caller =
      call("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\n");
  RawSocket server = accept();
  read(server);
  server.offer("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n");
  EXPECT_THAT(read(caller), StartsWith("HTTP/1.1 403"));
  EXPECT_EQ(read_to_end(server), "");
}

TEST_F(Proxying, ASilentUpstreamGetsTheBodyAndThenIsGivenUp) {
  upstream.continue_time = 1ms;
  upstream.silence = 1ms;
  RawSocket caller = call(std::string{chunked_post} + "2\r\nhi\r\n0\r\n\r\n");
  RawSocket server = accept();
  EXPECT_THAT(read_to_end(server), EndsWith("\r\n\r\n2\r\nhi\r\n0\r\n\r\n"));
  EXPECT_THAT(read(caller, "ms."), HasSubstr("silent for 1ms"));
}

TEST_F(Proxying, AnUpstreamMustHaveATrustedCertificateForItsName) {
  std::string pattern = std::filesystem::temp_directory_path() / "sakia-proxy-XXXXXX";
  const std::filesystem::path folder = ::mkdtemp(pattern.data());
  const std::array<CertifiedNode, 1> sites{{{"site", {"site.test", "127.0.0.1"}}}};
  make_certificates(folder / "ours", sites);
  make_certificates(folder / "theirs", sites);
  const NodeTlsFiles files = tls_files_of(folder / "ours", "site");
  run_on(loop, [&] {
    tls_origin.emplace(loop, std::move(listener.socket), TlsContext{files.certificate, files.key},
                       HttpLimits{}, greeting);
  });
  for (const auto& [authority, name, words] : {std::array{"theirs", "site.test", "is refused"},
                                               {"ours", "site.test", "hello"},
                                               {"ours", "127.0.0.1", "hello"},
                                               {"ours", "other.test", "hostname mismatch"},
                                               {"ours", "127.0.0.2", "address mismatch"}}) {
    upstream.tls = TlsContext::trusting(folder / authority / "ca.pem");
    upstream.server_name = name;
    RawSocket caller = call(plain_get);
    read(caller);
    EXPECT_THAT(read(caller, "."), HasSubstr(words));
  }
  EXPECT_THAT(setbacks, ElementsAre(Sent::nothing, Sent::nothing, Sent::nothing));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace sakia::impl
