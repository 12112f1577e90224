// Servers on several loops behind one port.
#include "net/http/http_server.hpp"
#include "net/listener.hpp"
#include "net/peer/certificates.hpp"
#include "net/run_on.hpp"
#include "net/tcp_stream.hpp"

#include <gmock/gmock.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <deque>
#include <future>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

template <class Condition>
bool comes_true(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

/// Serves "/N" on the server with that index, and "/any" anywhere. "/away" always moves on. It
/// answers "[index, moves, body]", or with "stuck" as the body if a move was refused.
struct MovingHandler final : HttpHandler {
  struct Echo final : BodyReader {
    Echo(std::string start, Responder responder) : text{start}, responder{responder} {}
    void feed(std::string_view bytes) override { text += bytes; }
    void finish() override { responder.send({.body = text + "]"}); }
    std::string text;
    Responder responder;
  };

  void on_request(const HttpRequest& request, const Responder& responder) override {
    std::size_t wanted = request.target == "/away" ? (index + 1) % 2 : index;
    std::from_chars(request.target.begin() + 1, request.target.end(), wanted);
    if (wanted != index && responder.move_to(wanted)) {
      EXPECT_FALSE(responder.is_awaited());
      if (request.target.ends_with("throw")) throw Error{"too late to matter"};
      return;
    }
    const std::string start = "[" + std::to_string(index) + "," + std::to_string(request.moves) +
                              "," + (wanted == index ? "" : "stuck");
    responder.read_body(std::make_unique<Echo>(start, responder));
  }
  HttpResponse explain(const std::exception& error) override {
    const auto* refusal = dynamic_cast<const HttpError*>(&error);
    return {.status = refusal != nullptr ? refusal->status() : 500,
            .body = std::string{"["} + error.what() + "]"};
  }

  std::size_t index = 0;
};

/// A client on a loop of its own.
class GroupClient final : TcpStream::Owner {
 public:
  GroupClient(Loop& loop, const Address& to, const std::optional<TlsContext>& tls) : loop_{loop} {
    run_on(loop_, [&] { stream_.emplace(loop_, static_cast<Owner&>(*this), to, tls, ""); });
  }
  ~GroupClient() {
    run_on(loop_, [this] { stream_.reset(); });
  }

  void send(std::string_view bytes) {
    run_on(loop_, [&] {
      unsent_ += bytes;
      stream_->ask_for_turn();
    });
  }

  /// What has come, up to the end of the next answer.
  std::string read(char last = ']') {
    std::string answer;
    comes_true([&] {
      run_on(loop_, [&] {
        const std::size_t end = received_.find(last);
        if (end == std::string::npos) {
          if (has_ended_) answer = "closed";
          return;
        }
        answer = received_.substr(0, end + 1);
        received_.erase(0, end + 1);
      });
      return !answer.empty();
    });
    return answer;
  }

  static std::string request(const std::string& target, const std::string& body = "") {
    return "POST " + target +
           " HTTP/1.1\r\nHost: a\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
           body;
  }

  std::string ask(const std::string& target, const std::string& body = "") {
    send(request(target, body));
    return read();
  }

 private:
  void take_turn() override {
    std::array<char, 65536> buffer;
    for (bool has_moved = true; has_moved && !has_ended_;) {
      const std::size_t sent = unsent_.empty() ? 0 : stream_->write(unsent_).value_or(0);
      unsent_.erase(0, sent);
      const TcpStream::Moved got = stream_->read(buffer);
      has_ended_ = !got;
      received_.append(buffer.data(), got.value_or(0));
      has_moved = sent + got.value_or(0) > 0;
    }
    if (!unsent_.empty()) stream_->ask_for_turn_by(uptime() + 1ms);
  }

  Loop& loop_;
  std::optional<TcpStream> stream_;
  std::string unsent_;
  std::string received_;
  bool has_ended_ = false;
};

/// The parameter says whether they use TLS.
class ServerGroup : public testing::TestWithParam<bool> {
 protected:
  static constexpr std::size_t size = 3;

  void start(HttpLimits limits = {}) {
    std::optional<TlsContext> tls;
    if (GetParam()) {
      std::string pattern = std::filesystem::temp_directory_path() / "sakia-group-XXXXXX";
      const std::filesystem::path folder = ::mkdtemp(pattern.data());
      make_certificates(folder / "tls", std::array{CertifiedNode{"site"}});
      const NodeTlsFiles files = tls_files_of(folder / "tls", "site");
      tls.emplace(files.certificate, files.key);
      client_tls_ = TlsContext::trusting(files.authority);
      std::filesystem::remove_all(folder);
    }
    Listener listener = Listener::open({"127.0.0.1", 0});
    address_ = listener.address;
    for (std::size_t i = 0; i < size; ++i) {
      handlers_[i].index = i;
      run_on(loops.emplace_back("test-server"), [&] {
        servers[i].emplace(loops[i], group, i, i == 0 ? std::move(listener.socket) : Fd{}, tls,
                           limits, handlers_[i]);
      });
    }
  }

  ~ServerGroup() override {
    clients.clear();
    for (std::size_t i = 0; i < size; ++i) run_on(loops[i], [&] { servers[i].reset(); });
    EXPECT_THAT(loads(), ElementsAre(0, 0, 0));
  }

  GroupClient& connect() { return clients.emplace_back(client_loop_, address_, client_tls_); }

  std::vector<std::uint64_t> loads() const {
    return {group->load_of(0), group->load_of(1), group->load_of(2)};
  }

  bool has_stopped(std::size_t index) {
    bool answer = false;
    run_on(loops[index], [&] { answer = servers[index]->has_stopped(); });
    return answer;
  }

  const std::shared_ptr<HttpServerGroup> group = std::make_shared<HttpServerGroup>(size);
  std::deque<Loop> loops;
  std::array<std::optional<HttpServer>, size> servers;
  std::deque<GroupClient> clients;

 private:
  std::array<MovingHandler, size> handlers_;
  Loop client_loop_{"test-client"};
  Address address_;
  std::optional<TlsContext> client_tls_;
};

TEST_P(ServerGroup, NewConnectionsGoToTheLeastLoaded) {
  start();
  for (const char* answer : {"[0,0,]", "[1,0,]", "[2,0,]", "[0,0,]", "[1,0,]"}) {
    EXPECT_THAT(connect().ask("/any"), EndsWith(answer));
  }
  EXPECT_THAT(clients[1].ask("/2"), EndsWith("[2,1,]"));
  EXPECT_THAT(loads(), ElementsAre(2, 1, 2));
  EXPECT_EQ(group->least_loaded(), 1);
  EXPECT_THAT(connect().ask("/any"), EndsWith("[1,0,]"));
}

TEST_P(ServerGroup, TheLimitOnConnectionsHoldsForTheWhole) {
  start({.connections = 2});
  EXPECT_THAT(connect().ask("/2"), EndsWith("[2,1,]"));
  EXPECT_THAT(connect().ask("/1"), EndsWith("[1,1,]"));
  EXPECT_THAT(connect().ask("/any"), AllOf(HasSubstr(" 503 "), HasSubstr("2 connections")));
  clients.pop_front();
  EXPECT_TRUE(comes_true([&] { return connect().ask("/any").ends_with("[0,0,]"); }));
}

TEST_P(ServerGroup, ARequestMovesWithItsBodyAndThoseBehindIt) {
  start();
  GroupClient& client = connect();
  const std::string large(1 << 20, 'x');
  client.send(GroupClient::request("/1", "one") + GroupClient::request("/any", "two") +
              GroupClient::request("/2", large) + GroupClient::request("/0throw", "four"));
  EXPECT_THAT(client.read(), EndsWith("[1,1,one]"));
  EXPECT_THAT(client.read(), EndsWith("[1,0,two]"));
  EXPECT_TRUE(client.read().ends_with("[2,1," + large + "]"));
  EXPECT_THAT(client.read(), EndsWith("[0,1,four]"));
  EXPECT_THAT(loads(), ElementsAre(1, 0, 0));
}

TEST_P(ServerGroup, TheNewServerAsksForTheBody) {
  start();
  GroupClient& client = connect();
  client.send("POST /2 HTTP/1.1\r\nHost: a\r\nExpect: 100-con");
  client.send("tinue\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_THAT(client.read('\n'), HasSubstr("100 Continue"));
  client.send("2\r\nhi\r\n0\r\n\r\n");
  EXPECT_THAT(client.read(), EndsWith("[2,1,hi]"));
}

TEST_P(ServerGroup, AMoveThatCannotBeIsRefused) {
  start();
  GroupClient& client = connect();
  EXPECT_THAT(client.ask("/3"), EndsWith("[0,0,stuck]"));
  EXPECT_THAT(client.ask("/away"), EndsWith("[0,8,stuck]"));
  run_on(loops[1], [&] { servers[1]->stop(); });
  EXPECT_THAT(client.ask("/1"), EndsWith("[0,0,stuck]"));
  EXPECT_THAT(connect().ask("/any"), EndsWith("[2,0,]"));
}

TEST_P(ServerGroup, AServerThatStopsAnswersWhatIsOnItsWay) {
  start();
  GroupClient& client = connect();
  run_on(loops[1], [&] {
    client.send(GroupClient::request("/1"));
    EXPECT_TRUE(comes_true([&] { return group->load_of(1) == 1; }));
    servers[1]->stop();
    EXPECT_FALSE(servers[1]->has_stopped());
  });
  EXPECT_THAT(client.read(), AllOf(HasSubstr(" 503 "), EndsWith("[the server is stopping]")));
  EXPECT_TRUE(comes_true([&] { return has_stopped(1); }));
}

TEST_P(ServerGroup, AServerThatIsDestroyedClosesWhatIsOnItsWay) {
  start();
  GroupClient& client = connect();
  run_on(loops[1], [&] {
    client.send(GroupClient::request("/1"));
    EXPECT_TRUE(comes_true([&] { return group->load_of(1) == 1; }));
    servers[1].reset();
  });
  EXPECT_EQ(client.read(), "closed");
}

INSTANTIATE_TEST_SUITE_P(WithTls, ServerGroup, testing::Bool());

}  // namespace
}  // namespace sakia::impl
