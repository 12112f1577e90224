// The cluster's ports, between real processes on loopback.
#include "actors/remote/message_objects.hpp"
#include "executor/processes.hpp"
#include "tests/actors/remote/generated_messages.hpp"
#include "tests/actors/remote/support.hpp"
#include "tests/support/log_capture.hpp"

#include <malloc.h>
#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/io/basp/header.hpp>
#include <caf/send.hpp>

#include <map>
#include <random>
#include <thread>

namespace sakia::impl::wire {
namespace {

using Kind = FetchError::Kind;

const PeerId node_a{"a", 1};
const PeerId node_b{"b", 1};

/// Sends bytes to a port, and reads until it hangs up. False if it does not.
bool is_hung_up_on(const Address& address, std::string_view bytes) {
  const Fd socket = connect_to(address);
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  std::array<char, 4096> ignored;
  return eventually([&] {
    const ssize_t size = ::recv(socket.get(), ignored.data(), ignored.size(), MSG_DONTWAIT);
    return size == 0 || (size < 0 && errno != EAGAIN);
  });
}

// Certificates

std::map<std::string, std::string> files_in(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& file : fs::directory_iterator{folder}) {
    files[file.path().filename()] = read_file(file);
  }
  return files;
}

TEST(Certificates, KeysArePrivateAndNothingIsOverwritten) {
  const ScratchFolder scratch;
  const fs::path folder = scratch.path / "new";
  certify(folder, {{"a", {"a.example", "127.0.0.1", "::1"}}, {"b"}});
  for (const char* key : {"ca.key", "a.key", "b.key"}) {
    EXPECT_EQ(fs::status(folder / key).permissions(), fs::perms{0600}) << key;
  }
  const auto before = files_in(folder);
  EXPECT_EQ(before.size(), 6);
  EXPECT_THAT(error_of([&] { certify(folder, {{"c"}, {"b"}}); }), HasSubstr("b.key\" exists"));
  EXPECT_THAT(error_of([&] { certify(folder, {{"c"}, {"c"}}); }), HasSubstr("named twice"));
  EXPECT_THAT(error_of([&] { certify(folder, {{"../c"}}); }), HasSubstr("cannot name a node"));
  EXPECT_THAT(error_of([&] { certify(folder, {{"ca"}}); }), HasSubstr("names the CA"));
  EXPECT_THAT(error_of([&] { certify(folder, {{"c", {"x,DNS:y"}}}); }), HasSubstr("not a host"));
  EXPECT_EQ(files_in(folder), before);

  certify(folder, {{std::string(longest_node_name, 'c')}});
  EXPECT_EQ(read_file(folder / "ca.pem"), before.at("ca.pem"));
  fs::remove(folder / "ca.key");
  EXPECT_THAT(error_of([&] { certify(folder, {{"d"}}); }), HasSubstr("ca.key\": No such file"));
}

TEST(PeerSecurity, NamesTheFileThatIsWrong) {
  const ScratchFolder ours, theirs;
  certify(ours.path, {{"a"}, {"b"}});
  certify(theirs.path, {{"a"}});
  const NodeTlsFiles a = tls_files_of(ours.path, "a");
  const auto error_with = [](const NodeTlsFiles& files) {
    return error_of([&] { const PeerSecurity security{files}; });
  };
  EXPECT_THAT(error_with({ours.path / "no", a.certificate, a.key}), HasSubstr("no\": No such"));
  EXPECT_THAT(error_with({a.authority, a.key, a.key}), HasSubstr("cannot use the certificate"));
  EXPECT_THAT(error_with({a.authority, a.certificate, ours.path / "b.key"}), HasSubstr("the key"));
  EXPECT_THAT(error_with({theirs.path / "ca.pem", a.certificate, a.key}), HasSubstr("from the CA"));
}

TEST(PeerSecurity, NeedsTlsOrConsentBeyondLoopback) {
  const auto error_at = [](const PeerSecurity& security, const char* host) {
    return error_of([&] { security.check_listening({host, 0}); });
  };
  for (const char* host : {"0.0.0.0", "::", "128.0.0.1"}) {
    EXPECT_THAT(error_at({}, host), HasSubstr("without TLS"));
    EXPECT_EQ(error_at(tls().a, host), "no error");
    EXPECT_EQ(error_at(PeerSecurity::insecure(), host), "no error");
  }
  for (const char* host : {"127.0.0.1", "127.8.0.1", "::1"}) {
    EXPECT_EQ(error_at({}, host), "no error");
  }
  EXPECT_THAT(error_at({}, "localhost"), HasSubstr("not an IP address"));
}

// Formats

TEST(Greeting, IsReadFromAnySplitAndChecked) {
  const Greeting own{PortKind::data, 258, {"node-1", 0x8877665544332211}};
  const std::string bytes = encode(own);
  EXPECT_EQ(bytes, "sakiad\x02\x01\x11\x22\x33\x44\x55\x66\x77\x88\x06node-1");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const std::size_t missing = missing_of_greeting(bytes.substr(0, size), own);
    EXPECT_TRUE(missing > 0 && size + missing <= bytes.size()) << size;
  }
  EXPECT_EQ(missing_of_greeting(bytes, own), 0);
  EXPECT_EQ(greeter_of(bytes), own.id);

  const auto error_for = [&](const std::string& heard) {
    return error_of([&] { missing_of_greeting(heard, own); });
  };
  EXPECT_THAT(error_for("G"), HasSubstr("not a Sakia node"));
  EXPECT_THAT(error_for(encode({PortKind::data, 7, node_a})), HasSubstr("version 7"));
  EXPECT_THAT(error_for(encode({PortKind::control, 258, node_a})), HasSubstr("mixed up"));
  EXPECT_THAT(error_for(encode({own.port, 258, {std::string(64, 'x')}})), HasSubstr("damaged"));
  EXPECT_THROW(greeter_of(encode({own.port, 258, {"a\nb"}})), Error);
}

TEST(DataFrames, RoundTripAndCheckEveryLength) {
  std::mt19937_64 random{1};
  for (int run = 0; run < 200; ++run) {
    const ReadFrame read{OfferId{random()}, random() / 2, static_cast<std::uint32_t>(run * 7)};
    EXPECT_EQ(parse_read(encode(read)), read);
    const std::string bytes = patterned(read.size);
    const ReplyHeader reply = reply_to(read, ReplyStatus::bytes, bytes);
    EXPECT_EQ(parse_reply(encode(reply), read), reply);
    EXPECT_NE(reply_to({read.offer, read.offset + 1, read.size}, reply.status, bytes), reply);
  }
  const ReadFrame read{OfferId{1}, 0, 10};
  for (std::size_t size = 0; size < 40; ++size) {
    const std::string zeros(size, '\0');
    EXPECT_EQ(error_of([&] { parse_read(zeros); }) == "no error", size == 20);
    EXPECT_EQ(error_of([&] { parse_reply(zeros, {}); }) == "no error", size == 16);
  }
  EXPECT_THROW(parse_read(encode(ReadFrame{{}, 0, data_limits::read_size + 1})), Error);
  EXPECT_THROW(parse_read(encode(ReadFrame{{}, UINT64_MAX, 1})), Error);
  EXPECT_THROW(parse_reply(encode(ReplyHeader{ReplyStatus::bytes, 11}), read), Error);
  EXPECT_THROW(parse_reply(encode(ReplyHeader{ReplyStatus::gone, 10}), read), Error);
  EXPECT_THROW(parse_reply(encode(ReplyHeader{ReplyStatus{3}, 0}), read), Error);
}

/// One side of a connection in memory, whose actor collects texts.
struct BaspSide {
  explicit BaspSide(bool is_caller)
      : local{actors.get().spawn<caf::hidden>([this](caf::event_based_actor*) -> caf::behavior {
          return {[this](caf::connect_atom, const caf::strong_actor_ptr& found) {
                    remote = caf::actor_cast<caf::actor>(found);
                  },
                  [this](const std::string& text) { texts.push_back(text); }};
        })},
        basp{actors, is_caller, caf::actor_cast<caf::strong_actor_ptr>(local), {}} {}

  void pass_bytewise(BaspSide& to) {
    actors.run();
    for (; !basp.unsent().empty(); basp.mark_sent(1)) {
      ASSERT_EQ(to.basp.receive(basp.unsent().substr(0, 1)), "");
    }
  }

  InlineActorSystem actors{[](caf::actor_system_config&) {}, {}};
  std::vector<std::string> texts;
  caf::actor remote;
  caf::actor local;
  BaspConnection basp;
};

TEST(BaspConnection, TakesAnySplitAndGivesNoMemoryForWhatAHeaderClaims) {
  BaspSide caller{true}, called{false}, unopened{false};
  for (int round = 0; round < 3; ++round) {
    caller.pass_bytewise(called);
    called.pass_bytewise(caller);
  }
  ASSERT_TRUE(caller.basp.has_remote() && called.basp.has_remote());
  caller.basp.introduce();
  const std::vector<std::string> sent{{"a\0b", 3}, patterned(70 * kib), ""};
  for (const std::string& text : sent) {
    caf::anon_send(caller.remote, text);
    caller.basp.send_heartbeat();
  }
  caller.pass_bytewise(called);
  EXPECT_TRUE(called.texts == sent);

  caf::anon_send(caller.remote, std::string{});
  caller.actors.run();
  std::string header{caller.basp.unsent().substr(0, caf::io::basp::header_size)};
  header.replace(4, 4, 4, '\xff');  // Its length.
  const std::size_t mapped = ::mallinfo2().hblkhd;
  EXPECT_EQ(called.basp.receive(header), "");
  EXPECT_EQ(called.basp.receive("the first of 4 GiB"), "");
  EXPECT_LT(::mallinfo2().hblkhd, mapped + mib);
  EXPECT_THAT(error_of([&] { static_cast<void>(unopened.basp.receive(header)); }),
              HasSubstr("too large"));
}

// The data port

constexpr std::uint64_t large = 32 * mib;
constexpr OfferId offered{1};

const std::string& large_bytes() {
  static const std::string bytes = patterned(large);
  return bytes;
}

OtherProcess start_holder(const PeerSecurity& security = {}) {
  return OtherProcess{[&, bytes = std::string_view{large_bytes()}](const auto& serve) {
    DataServer server{{node_b, security}, any_port};
    const Payload held = make_store(large)->copy(bytes);
    server.offer(offered, held.block());
    serve(server.address());
  }};
}

struct Pending {
  FetchId id;
  std::future<Fetched> result;
};

struct FetchingNode {
  explicit FetchingNode(const Address& from, const PeerSecurity& security = {},
                        Duration patience = 20s)
      : peer{node_b, from}, fetcher{{node_a, security, patience}} {}

  Pending start(std::uint64_t offset, std::uint64_t size, OfferId offer = offered) {
    const auto promise = std::make_shared<std::promise<Fetched>>();
    std::future<Fetched> result = promise->get_future();
    return {fetcher.fetch({peer, offer, offset, size}, store,
                          [promise](Fetched got) { promise->set_value(std::move(got)); }),
            std::move(result)};
  }
  [[nodiscard]] std::uint64_t taken() const { return store->budget().memory->taken; }

  Peer peer;
  std::shared_ptr<AppStore> store = make_store(4 * large);
  DataFetcher fetcher;
};

Payload expect_bytes(Pending pending, std::uint64_t offset, std::uint64_t size) {
  const Fetched got = pending.result.get();
  if (const auto* error = std::get_if<FetchError>(&got)) {
    ADD_FAILURE() << error->reason;
    return {};
  }
  EXPECT_TRUE(std::get<Payload>(got).bytes() ==
              std::string_view{large_bytes()}.substr(offset, size))
      << size << " bytes at " << offset;
  return std::get<Payload>(got);
}

void expect_failure(Pending pending, Kind kind, const std::string& words) {
  const Fetched got = pending.result.get();
  const auto* error = std::get_if<FetchError>(&got);
  ASSERT_NE(error, nullptr) << words;
  EXPECT_EQ(error->kind, kind) << error->reason;
  EXPECT_THAT(error->reason, HasSubstr(words));
}

class Ports : public testing::TestWithParam<bool> {
 protected:
  const PeerSecurity a_ = GetParam() ? tls().a : PeerSecurity{};
  const PeerSecurity b_ = GetParam() ? tls().b : PeerSecurity{};
};
INSTANTIATE_TEST_SUITE_P(WithTls, Ports, testing::Bool());

TEST_P(Ports, FetchAnyRange) {
  const OtherProcess holder = start_holder(b_);
  FetchingNode node{holder.address, a_};
  for (const std::uint64_t size : {0UL, 1UL, inline_size, inline_size + 1, data_limits::read_size,
                                   data_limits::read_size + 1, large}) {
    expect_bytes(node.start(large - size, size), large - size, size);
  }
  std::mt19937_64 random{2};
  std::vector<std::tuple<Pending, std::uint64_t, std::uint64_t>> all;
  for (int i = 0; i < 3000; ++i) {
    const std::uint64_t size = random() % (i % 100 == 0 ? 2 * mib : 2 * kib);
    const std::uint64_t offset = random() % (large - size);
    all.emplace_back(node.start(offset, size), offset, size);
  }
  for (auto& [pending, offset, size] : all) expect_bytes(std::move(pending), offset, size);
  EXPECT_TRUE(eventually([&] { return node.taken() == 0; }));
}

TEST(DataPort, SaysWhyAFetchFails) {
  OtherProcess holder = start_holder();
  FetchingNode node{holder.address};
  expect_failure(node.start(0, mib, OfferId{2}), Kind::gone, "no longer has");
  expect_failure(node.start(0, 0, OfferId{2}), Kind::gone, "no longer has");
  expect_failure(node.start(1, large), Kind::out_of_range, "ends before");
  expect_failure(node.start(UINT64_MAX, 2), Kind::out_of_range, "so large");
  expect_failure(node.start(0, 5 * large), Kind::store_full, "store full");
  node.peer.id = {"b", 2};
  expect_failure(node.start(0, 10), Kind::gone, "restarted");
  node.peer.id = {"c", 1};
  expect_failure(node.start(0, 10), Kind::unreachable, "node \"b\" is at that address");
  node.peer.id = node_b;
  expect_bytes(node.start(0, mib), 0, mib);

  // Bound, so that the address is this test's, but not listening.
  const Fd bound{::socket(AF_INET, SOCK_STREAM, 0)};
  node.peer.address.host = "127.0.0.2";
  const NumericAddress at{node.peer.address};
  ASSERT_EQ(::bind(bound.get(), reinterpret_cast<const sockaddr*>(&at.storage), at.size), 0);
  expect_failure(node.start(5, 10), Kind::unreachable, "Connection refused");
  EXPECT_TRUE(eventually([&] { return node.taken() == 0; }));
}

TEST(DataPort, SpillsWhatMemoryHasNoRoomFor) {
  const OtherProcess holder = start_holder();
  FetchingNode node{holder.address};
  node.store = make_store(mib, 8 * mib);
  const Payload spilled = expect_bytes(node.start(0, 3 * mib), 0, 3 * mib);
  EXPECT_EQ(node.store->budget().spill->in_blocks, 3 * mib);

  DataServer server{{{"c", 1}}, any_port};
  server.offer(offered, spilled.block());
  FetchingNode next{server.address()};
  next.peer.id = {"c", 1};
  expect_bytes(next.start(3, 2 * mib), 3, 2 * mib);
}

TEST(DataPort, TransfersOnceWhileACopyLives) {
  const OtherProcess holder = start_holder();
  Proxy proxy{holder.address};
  FetchingNode node{proxy.address()};
  const auto transfers = [&] { return proxy.passed / (4 * mib); };
  proxy.hold_at = mib;
  Pending first = node.start(mib, 4 * mib);
  Pending same = node.start(mib, 4 * mib);
  Pending part = node.start(2 * mib, 1000);
  node.fetcher.cancel(first.id);
  expect_failure(std::move(first), Kind::cancelled, "cancelled");
  proxy.hold_at = Proxy::none;
  Payload copy = expect_bytes(std::move(same), mib, 4 * mib);
  EXPECT_EQ(expect_bytes(std::move(part), 2 * mib, 1000).block(), copy.block());
  EXPECT_EQ(expect_bytes(node.start(mib, 4 * mib), mib, 4 * mib).block(), copy.block());
  EXPECT_EQ(expect_bytes(node.start(3 * mib, mib), 3 * mib, mib).block(), copy.block());
  EXPECT_EQ(transfers(), 1);

  copy = {};
  ASSERT_TRUE(eventually([&] { return node.taken() == 0; }));
  copy = expect_bytes(node.start(mib, 4 * mib), mib, 4 * mib);
  EXPECT_EQ(transfers(), 2);
  node.store = make_store(large);
  EXPECT_NE(expect_bytes(node.start(mib, 4 * mib), mib, 4 * mib).block(), copy.block());
  EXPECT_EQ(transfers(), 3);
}

TEST(DataPort, CancellingStopsATransferAndFreesItsRoom) {
  const OtherProcess holder = start_holder();
  Proxy proxy{holder.address};
  FetchingNode node{proxy.address()};
  proxy.hold_at = 100 * kib;
  Pending pending = node.start(0, large);
  ASSERT_TRUE(eventually([&] { return proxy.passed == proxy.hold_at; }));
  node.fetcher.cancel(pending.id);
  expect_failure(std::move(pending), Kind::cancelled, "cancelled");
  EXPECT_EQ(node.taken(), 0);
  proxy.hold_at = Proxy::none;
  expect_bytes(node.start(9, mib), 9, mib);
  EXPECT_LT(proxy.passed, data_limits::in_flight + mib + kib);

  proxy.is_cut = true;
  auto ending = std::make_unique<FetchingNode>(proxy.address());
  pending = ending->start(0, mib);
  ending.reset();
  expect_failure(std::move(pending), Kind::cancelled, "cancelled");
}

TEST(DataPort, ALargeTransferLetsOthersPass) {
  const OtherProcess holder = start_holder();
  Proxy proxy{holder.address};
  FetchingNode node{proxy.address()};
  proxy.hold_at = 100 * kib;
  Pending huge = node.start(mib, large - mib);
  ASSERT_TRUE(eventually([&] { return proxy.passed == proxy.hold_at; }));
  expect_bytes(node.start(0, 100 * kib), 0, 100 * kib);
  Pending middling = node.start(0, mib);
  proxy.hold_at = data_limits::in_flight + 3 * mib;
  expect_bytes(std::move(middling), 0, mib);
  EXPECT_EQ(huge.result.wait_for(0s), std::future_status::timeout);
  proxy.hold_at = Proxy::none;
  expect_bytes(std::move(huge), mib, large - mib);
}

TEST(DataPort, WithdrawingEndsFetchesAndOffersKeepNothingAlive) {
  const auto store = make_store(large);
  DataServer server{{node_b}, any_port};
  Payload held = store->copy(large_bytes());
  server.offer(offered, held.block());
  Proxy proxy{server.address()};
  FetchingNode node{proxy.address()};
  proxy.hold_at = 100 * kib;
  Pending pending = node.start(0, large);
  ASSERT_TRUE(eventually([&] { return proxy.passed == proxy.hold_at; }));
  server.withdraw(offered);
  proxy.hold_at = Proxy::none;
  expect_failure(std::move(pending), Kind::gone, "no longer has");
  EXPECT_LT(proxy.passed, large);

  server.offer(offered, held.block());
  expect_bytes(node.start(5, 10), 5, 10);
  held = {};
  EXPECT_TRUE(eventually([&] { return store->budget().memory->taken == 0; }));
  expect_failure(node.start(5, 10), Kind::gone, "no longer has");
}

TEST(DataPort, NoticesDamageAnywhereInAReply) {
  const OtherProcess holder = start_holder();
  const std::size_t greeting = encode({PortKind::data, data_port_version, node_b}).size();
  for (const std::uint64_t at : {0UL, 4UL, 8UL, 16UL, mib - 1}) {
    Proxy proxy{holder.address};
    FetchingNode node{proxy.address()};
    proxy.damage_at = greeting + at;
    expect_failure(node.start(0, mib), Kind::damaged, at == 0 || at == 4 ? "a reply" : "checksum");
    EXPECT_EQ(node.taken(), 0);
    expect_bytes(node.start(0, mib), 0, mib);
  }
}

TEST_P(Ports, FetchesEndWhenTheHolderFreezesOrDies) {
  OtherProcess holder = start_holder(b_);
  FetchingNode hasty{holder.address, a_, 200ms};
  FetchingNode node{holder.address, a_};
  expect_bytes(node.start(0, mib), 0, mib);
  holder.freeze();
  Pending patient = node.start(0, large);
  expect_failure(hasty.start(0, large), Kind::unreachable, "sent nothing for 200ms");
  EXPECT_EQ(hasty.taken(), 0);
  holder.thaw();
  expect_bytes(std::move(patient), 0, large);

  ASSERT_TRUE(eventually([&] { return node.taken() == 0; }));
  holder.freeze();
  Pending doomed = node.start(0, large);
  ASSERT_TRUE(eventually([&] { return node.taken() == large; }));
  holder.kill();
  expect_failure(std::move(doomed), Kind::unreachable, "it closed the connection");
  EXPECT_EQ(node.taken(), 0);
}

TEST(DataPort, DropsCallersThatAreStuckOrWrong) {
  const auto store = make_store(large);
  DataServer server{{node_b, {}, 200ms}, any_port};
  Payload held = store->copy(large_bytes());
  server.offer(offered, held.block());
  const std::string greeting = encode({PortKind::data, data_port_version, node_a});
  EXPECT_TRUE(is_hung_up_on(server.address(), ""));
  EXPECT_TRUE(is_hung_up_on(server.address(), "GET / HTTP/1.1\r\n\r\n"));
  EXPECT_TRUE(is_hung_up_on(server.address(), greeting + encode(ReadFrame{offered, 0, large})));

  std::string reads = greeting;
  for (int i = 0; i < 500; ++i) reads += encode(ReadFrame{offered, 0, data_limits::read_size});
  const Fd never_reads = connect_to(server.address());
  write_all(never_reads.get(), reads, "the socket");
  ASSERT_TRUE(eventually([&] { return is_readable(never_reads.get()); }));
  std::this_thread::sleep_for(50ms);
  held = {};
  EXPECT_TRUE(eventually([&] { return store->budget().memory->taken == 0; }));
}

TEST(DataPort, NeedsCertificatesOfOneCaOnBothSides) {
  const OtherProcess ours = start_holder(tls().b);
  const OtherProcess theirs = start_holder(tls().stranger);
  const OtherProcess plain = start_holder();
  const auto refused = [](const OtherProcess& holder, const PeerSecurity& security,
                          const char* words) {
    FetchingNode node{holder.address, security};
    expect_failure(node.start(0, 10), Kind::unreachable, words);
  };
  refused(theirs, tls().a, "its certificate is refused");
  refused(ours, tls().stranger, "TLS");
  refused(ours, {}, "TLS");
  refused(plain, tls().a, "TLS");
}

// The control port

OtherProcess start_echo(LinkOptions options = {node_b}) {
  return OtherProcess{[&](const auto& serve) { Echo::serve(options, node_a, serve); }};
}

/// A node in this process, which records what it hears.
class LinkedNode final : PeerHandler {
 public:
  struct Record {
    std::vector<std::string> events;
    std::vector<std::string> messages;
    std::vector<PeerMessage> others;  ///< Than those of `message_with`.
  };

  explicit LinkedNode(LinkOptions options = {node_a}) {
    run_on(loop_, [&] { link_.emplace(loop_, options, static_cast<LinkHandler&>(*this)); });
  }
  ~LinkedNode() {
    run_on(loop_, [this] {
      sessions_.clear();
      link_.reset();
    });
  }

  [[nodiscard]] const Address& address() const { return link_->address(); }
  void want(const std::vector<Peer>& peers) {
    run_on(loop_, [&] { link_->want(peers); });
  }
  /// With the remote actor of that session, counted from 0, or else of the last.
  void with_remote(const std::function<void(const PeerActor&)>& action,
                   std::optional<std::size_t> session = {}) {
    run_on(loop_, [&] { action(sessions_.at(session.value_or(sessions_.size() - 1))); });
  }
  void send(const std::string& text, std::optional<std::size_t> session = {}) {
    with_remote([&](const PeerActor& to) { send_message(to, message_with(text)); }, session);
  }
  Record record() {
    Record copy;
    run_on(loop_, [&] { copy = record_; });
    return copy;
  }
  bool sees(const std::function<bool(const Record&)>& holds) {
    return eventually([&] {
      bool does = false;
      run_on(loop_, [&] { does = holds(record_); });
      return does;
    });
  }
  bool sees_events(std::size_t count) {
    return sees([=](const Record& record) { return record.events.size() >= count; });
  }
  bool echoes(const std::string& message) {
    send(message);
    return sees([&](const Record& record) {
      return !record.messages.empty() && record.messages.back() == message;
    });
  }
  /// Wants that peer, and must fail to reach it for that reason.
  void expect_trouble(const Peer& peer, const std::string& words) {
    const LogCapture logged;
    want({peer});
    EXPECT_TRUE(eventually([&] { return logged.text().find(words) != std::string::npos; }))
        << logged.text();
    EXPECT_THAT(record().events, ElementsAre());
  }

 private:
  void on_up(const PeerId& peer, PeerActor remote) override {
    sessions_.push_back(std::move(remote));
    record_.events.push_back("up " + peer.name + std::to_string(peer.incarnation));
  }
  void on_message(const PeerId&, PeerMessage message) override {
    EXPECT_TRUE(loop_.is_current());
    if (message.envelope.number != 0) return record_.others.push_back(std::move(message));
    if (text_in(message) == "unwelcome") throw Error{"its message is unwelcome"};
    record_.messages.push_back(std::move(text_in(message)));
  }
  void on_down(const PeerId&, const std::string& reason) override {
    record_.events.push_back("down: " + reason);
  }

  Loop loop_{std::nullopt};
  std::optional<Link> link_;
  std::vector<PeerActor> sessions_;
  Record record_;
};

TEST_P(Ports, MessagesOfAnySizeComeInOrder) {
  const OtherProcess echo = start_echo({node_b, any_port, b_});
  LinkedNode node{{node_a, any_port, a_}};
  node.want({{node_a, node.address()}, {node_b, echo.address}});
  ASSERT_TRUE(node.sees_events(1));

  std::mt19937_64 random{3};
  std::vector<std::string> sent{""};
  for (int i = 0; i < 500; ++i) {
    sent.push_back(large_bytes().substr(i, random() % (i % 50 == 0 ? 200 * kib : 100)));
  }
  for (const std::string& message : sent) node.send(message);
  ASSERT_TRUE(node.sees([&](const auto& record) { return record.messages.size() == sent.size(); }));

  echo.freeze();
  for (const std::size_t size : {large, 1UL, 5 * mib}) {
    node.send(sent.emplace_back(large_bytes().substr(0, size)));
  }
  echo.thaw();
  EXPECT_TRUE(node.sees([&](const auto& record) { return record.messages.size() == sent.size(); }));
  EXPECT_TRUE(node.record().messages == sent);
  EXPECT_THAT(node.record().events, ElementsAre("up b1"));
}

TEST(PeerActor, EveryMessageFieldAndEnumValueComesBackThroughCaf) {
  const OtherProcess echo = start_echo();
  LinkedNode node;
  node.want({{node_b, echo.address}});
  ASSERT_TRUE(node.sees_events(1));

  MessageGenerator generator{7};
  std::vector<PeerMessage> sent(10000);
  for (PeerMessage& message : sent) {
    generator.fill(message.body);
    generator.fill(message.envelope);
    message.envelope.number |= 1;
  }
  EXPECT_THAT(generator.gaps(), ElementsAre());
  node.with_remote([&](const PeerActor& to) { send_messages(to, sent); });
  ASSERT_TRUE(node.sees([&](const auto& record) { return record.others.size() == sent.size(); }));
  std::vector<PeerMessage> received = node.record().others;
  for (std::size_t i = 0; i < sent.size(); ++i) {
    ASSERT_EQ(Packer{}.pack(0, received[i].body).bytes, Packer{}.pack(0, sent[i].body).bytes) << i;
    ASSERT_EQ(Packer{}.pack(0, received[i].envelope).bytes,
              Packer{}.pack(0, sent[i].envelope).bytes)
        << i;
  }
}

TEST(PeerActor, ObjectsLeaveEveryMessageAndReturnToTheirPlaces) {
  MessageGenerator generator{8};
  for (int i = 0; i < 3; ++i) {
    generator.objects.push_back(std::make_shared<StoredObject>(ObjectRef{}, Payload{}, nullptr));
  }
  int with_objects = 0;
  for (int i = 0; i < 2000; ++i) {
    Message original;
    generator.fill(original);
    const Packed before = Packer{}.pack(0, original);
    Message copy = original;
    const auto [objects, positions] = detach_objects(copy);
    ASSERT_EQ(objects, before.objects);
    ASSERT_THAT(Packer{}.pack(0, copy).objects, ElementsAre());
    ASSERT_EQ(Packer{}.pack(0, original).objects, before.objects) << "a shared part has changed";
    attach_objects(copy, objects, positions);
    const Packed after = Packer{}.pack(0, copy);
    ASSERT_TRUE(after.bytes == before.bytes && after.objects == before.objects);
    if (objects.empty()) continue;
    ++with_objects;
    EXPECT_THROW(attach_objects(copy, {}, positions), Error);
    EXPECT_THROW(attach_objects(copy, objects, std::span{positions}.subspan(1)), Error);
  }
  EXPECT_GT(with_objects, 100);
}

TEST(PeerActor, AMessageThatIsLostEndsItsSession) {
  LinkedNode called{{node_b}}, caller;
  called.want({{node_a, caller.address()}});
  caller.want({{node_b, called.address()}});
  const auto object = std::make_shared<StoredObject>(ObjectRef{}, Payload{}, nullptr);
  const std::vector<std::function<void(const PeerActor&)>> faults{
      [](const PeerActor& to) { send_message(to, message_with("unwelcome")); },
      // It is not in the actor's interface.
      [](const PeerActor& to) { caf::anon_send(caf::actor_cast<caf::actor>(to), 1); },
      // The serialiser stops at the object, so the frame is cut short.
      [&](const PeerActor& to) {
        send_message(to, {message::Found{{}, {}, object}});
      }};
  std::size_t events = 1;
  for (const auto& fault : faults) {
    ASSERT_TRUE(caller.sees_events(events));
    caller.with_remote([&](const PeerActor& to) {
      fault(to);
      send_message(to, message_with("after the fault"));
    });
    ASSERT_TRUE(called.sees_events(events += 2));
  }
  EXPECT_THAT(called.record().events, ElementsAre("up a1", "down: its message is unwelcome",
                                                  "up a1", "down: it broke the protocol", "up a1",
                                                  "down: it broke the protocol", "up a1"));
  EXPECT_THAT(called.record().messages, ElementsAre());
}

TEST(Link, EndsASessionWhoseBacklogPassesTheLimit) {
  const OtherProcess echo = start_echo();
  LinkedNode node{{.self = node_a, .backlog = mib}};
  node.want({{node_b, echo.address}});
  ASSERT_TRUE(node.sees_events(1));
  EXPECT_TRUE(node.echoes(large_bytes().substr(0, 2 * mib)));
  echo.freeze();
  node.send(large_bytes());
  node.send("one more");
  ASSERT_TRUE(node.sees_events(2));
  echo.thaw();
  ASSERT_TRUE(node.sees_events(3));
  EXPECT_TRUE(node.echoes("again"));
  EXPECT_THAT(node.record().events,
              ElementsAre("up b1", "down: more than 1 MiB of messages waited for it", "up b1"));
  EXPECT_EQ(node.record().messages.size(), 2);
}

TEST(Link, NoticesFrozenAndCutOffPeersButNotQuietOnesAndConnectsAgain) {
  const OtherProcess frozen = start_echo({node_b, any_port, tls().b});
  const OtherProcess cut_off = start_echo();
  const OtherProcess quiet = start_echo();
  Proxy proxy{cut_off.address};
  LinkedNode to_frozen{{node_a, any_port, tls().a}}, to_cut_off, to_quiet;
  to_quiet.want({{node_b, quiet.address}});
  to_frozen.want({{node_b, frozen.address}});
  to_cut_off.want({{node_b, proxy.address()}});
  for (LinkedNode* node : {&to_quiet, &to_frozen, &to_cut_off}) ASSERT_TRUE(node->sees_events(1));

  frozen.freeze();
  proxy.is_cut = true;
  for (LinkedNode* node : {&to_frozen, &to_cut_off}) node->send("lost");
  for (LinkedNode* node : {&to_frozen, &to_cut_off}) {
    ASSERT_TRUE(node->sees_events(2));
    node->send("dropped");
  }
  std::this_thread::sleep_for(300ms);  // For a call that gets no answer.
  frozen.thaw();
  proxy.is_cut = false;
  for (LinkedNode* node : {&to_frozen, &to_cut_off}) {
    ASSERT_TRUE(node->sees_events(3));
    node->send("for the old session", 0);
    EXPECT_TRUE(node->echoes("again"));
    EXPECT_THAT(node->record().events, ElementsAre("up b1", "down: it was silent for 2s", "up b1"));
    EXPECT_THAT(node->record().messages, ElementsAre("again"));
  }
  EXPECT_THAT(to_quiet.record().events, ElementsAre("up b1"));
}

TEST(Link, FollowsANodeThroughItsDeathAndRestart) {
  OtherProcess first = start_echo();
  const OtherProcess second = start_echo({{"b", 2}});
  LinkedNode node;
  node.expect_trouble({node_b, second.address}, "another incarnation");
  node.want({{node_b, first.address}});
  ASSERT_TRUE(node.sees_events(1));
  node.want({{node_b, first.address}});
  EXPECT_TRUE(node.echoes("one"));
  first.kill();
  ASSERT_TRUE(node.sees_events(2));
  node.want({{{"b", 2}, second.address}});
  ASSERT_TRUE(node.sees_events(3));
  EXPECT_THROW(node.want({{node_b, {"localhost", 1}}}), UsageError);
  EXPECT_TRUE(node.echoes("two"));
  node.want({});
  ASSERT_TRUE(node.sees_events(4));
  EXPECT_THAT(node.record().events, ElementsAre("up b1", "down: it closed the connection", "up b2",
                                                "down: it is no longer wanted"));
}

TEST(Link, TakesOnlyWantedCallersAndTheirNewestConnection) {
  LinkedNode called{{node_b}}, caller;
  called.want({{{"a", 2}, caller.address()}});
  caller.expect_trouble({node_b, called.address()}, "it closed the connection");
  called.want({{node_a, caller.address()}});
  ASSERT_TRUE(caller.sees_events(1) && called.sees_events(1));

  // Neither of these gets far enough to replace the session.
  const std::string greeting = encode({PortKind::control, 1, node_a});
  EXPECT_TRUE(is_hung_up_on(called.address(), "GET / HTTP/1.1\r\n\r\n"));
  EXPECT_TRUE(is_hung_up_on(called.address(), greeting + std::string(64, '\xff')));
  EXPECT_THAT(called.record().events, ElementsAre("up a1"));

  LinkedNode again;
  again.want({{node_b, called.address()}});
  ASSERT_TRUE(called.sees_events(3));
  EXPECT_EQ(called.record().events[1], "down: it connected again");
}

TEST(Link, RefusesOtherVersionsAndCas) {
  const OtherProcess newer = start_echo({node_b, any_port, {}, 2});
  const OtherProcess ours = start_echo({node_b, any_port, tls().b});
  const OtherProcess theirs = start_echo({node_b, any_port, tls().stranger});
  const auto refused = [](const OtherProcess& echo, const PeerSecurity& security,
                          const char* words) {
    LinkedNode node{{node_a, any_port, security}};
    node.expect_trouble({node_b, echo.address}, words);
  };
  refused(newer, {}, "it speaks version 2");
  refused(theirs, tls().a, "its certificate is refused");
  refused(ours, tls().stranger, "unknown ca");
  refused(ours, {}, "TLS");
}

TEST(Link, WarnsOnceOnBothSidesOfAMismatch) {
  testing::internal::CaptureStderr();
  {
    LinkedNode called{{node_b, any_port, {}, 2}}, caller;
    Proxy proxy{called.address()};
    called.want({{node_a, caller.address()}});
    caller.want({{node_b, proxy.address()}});
    EXPECT_TRUE(eventually([&] { return proxy.connections > 3; }));
  }
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, HasSubstr("with a caller on the control port: it speaks version 1"));
  EXPECT_THAT(log, HasSubstr("with node \"b\" on the control port: it speaks version 2"));
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 2) << log;
}

TEST(Link, FormsAMeshWithNoThreadOfItsOwn) {
  const auto threads = [] { return std::distance(fs::directory_iterator{"/proc/self/task"}, {}); };
  const auto before = threads();
  std::deque<LinkedNode> nodes;
  std::vector<Peer> peers;
  for (const char* name : {"a", "b", "c", "d"}) {
    const PeerId id{name, 1};
    peers.push_back({id, nodes.emplace_back(LinkOptions{id, any_port, tls().a}).address()});
  }
  for (LinkedNode& node : nodes) node.want(peers);
  for (LinkedNode& node : nodes) ASSERT_TRUE(node.sees_events(3));
  EXPECT_LE(threads(), before + 4);
  for (std::size_t from = 0; from < nodes.size(); ++from) {
    for (const std::uint64_t session : {0, 1, 2}) {
      nodes[from].send(peers[from].id.name, session);
    }
  }
  ASSERT_TRUE(nodes[1].sees([](const auto& record) { return record.messages.size() == 3; }));
  EXPECT_THAT(nodes[1].record().messages, testing::UnorderedElementsAre("a", "c", "d"));
}

}  // namespace
}  // namespace sakia::impl::wire
