// The mesh, between loops of this process, with real sockets and a real PostgreSQL.
#include "actors/remote/mesh/mesh.hpp"
#include "actors/remote/mesh/mesh_peers.hpp"
#include "buckets/journal/postgres/overflow_table.hpp"
#include "buckets/journal/postgres/pool.hpp"
#include "cli/cluster/local/local_server.hpp"
#include "tests/actors/remote/support.hpp"
#include "tests/support/log_capture.hpp"
#include "tests/support/pid_of.hpp"

namespace sakia::impl::wire {
namespace {

using Got = std::variant<Payload, FetchFailure>;
using LoadAnswer = std::variant<LoadedCode, std::string>;

/// A mesh with a loop of its own, in place of a node.
class MeshedNode final : PeerListener {
 public:
  explicit MeshedNode(const PeerId& self, const ClusterSettings& settings = {},
                      const PeerSecurity& security = {}, const CodeLoader& load = {})
      : id{self.incarnation} {
    const PeersUser user{[this](Peers& peers) -> PeerListener& {
                           peers_ = &peers;
                           return *this;
                         },
                         [this] { events_.emplace_back("disconnected"); }};
    mesh.emplace(loop_, user, settings, self, security, load);
    member = {self.name, self.incarnation, settings.is_gateway, settings.is_coordinator,
              settings.is_worker};
    member.addresses = {{"control", to_string(mesh->control_address())},
                        {"data", to_string(mesh->data_address())}};
  }
  ~MeshedNode() { mesh.reset(); }

  void see(const std::vector<Member>& members) {
    ClusterView view;
    for (const Member& other : members) view.members[other.name] = other;
    mesh->see(view);
  }
  void with_peers(const std::function<void(Peers&)>& action) {
    run_on(loop_, [&] {
      is_in_call_ = true;
      action(*peers_);
      is_in_call_ = false;
    });
  }
  std::vector<std::string> events(std::size_t at_least) {
    std::vector<std::string> copy;
    eventually([&] {
      run_on(loop_, [&] { copy = events_; });
      return copy.size() >= at_least;
    });
    return copy;
  }

  /// Makes a call with a handler, which must come later and on the loop.
  template <class Answer>
  std::future<Answer> ask(const std::function<void(Peers&, std::function<void(Answer)>)>& call) {
    const auto promise = std::make_shared<std::promise<Answer>>();
    std::future<Answer> answer = promise->get_future();
    with_peers([&](Peers& peers) {
      call(peers, [this, promise](Answer given) {
        EXPECT_TRUE(loop_.is_current() && !is_in_call_);
        promise->set_value(std::move(given));
      });
    });
    return answer;
  }
  std::future<Got> fetch(ByteSource source, std::uint64_t offset, std::uint64_t size) {
    return ask<Got>(
        [&](Peers& peers, auto done) { peers.fetch(source, offset, size, store, done); });
  }
  std::future<std::string> overflow(OfferId offer, std::string_view bytes) {
    return ask<std::string>(
        [&](Peers& peers, auto done) { peers.overflow(offer, store->copy(bytes), done); });
  }
  Payload offer(OfferId offer, std::string_view bytes) {
    Payload held = store->copy(bytes);
    with_peers([&](Peers& peers) { peers.offer(offer, held.block()); });
    return held;
  }
  void withdraw(OfferId offer) {
    with_peers([&](Peers& peers) { peers.withdraw(offer); });
  }
  [[nodiscard]] std::uint64_t taken() const { return store->budget().memory->taken; }

  const NodeId id;
  Member member;
  std::shared_ptr<AppStore> store = make_store(64 * mib);
  std::optional<MeshPeers> mesh;

 private:
  void record(NodeId peer, const std::string& what) {
    EXPECT_TRUE(loop_.is_current() && !is_in_call_);
    events_.push_back(std::to_string(static_cast<std::uint64_t>(peer)) + " " + what);
  }
  void on_up(NodeId peer, bool is_worker) override { record(peer, is_worker ? "works" : "is up"); }
  void on_message(NodeId peer, PeerMessage message) override {
    if (const auto* declined = std::get_if<message::Declined>(&message.body)) {
      return record(peer, "declines " + std::to_string(static_cast<int>(declined->task_id)));
    }
    const auto* slots = std::get_if<message::FreeSlots>(&message.body);
    record(peer,
           slots != nullptr && slots->free_slots < 0 ? "has no free slots" : text_in(message));
  }
  void on_down(NodeId peer, const std::string& reason) override { record(peer, "down: " + reason); }

  Loop loop_{std::nullopt};
  Peers* peers_ = nullptr;
  bool is_in_call_ = false;
  std::vector<std::string> events_;
};

/// The bytes, or the failure.
std::string text_of(std::future<Got> pending) {
  const Got got = pending.get();
  const auto* failure = std::get_if<FetchFailure>(&got);
  if (failure == nullptr) return std::string{std::get<Payload>(got).bytes()};
  return (failure->is_store_full ? "full: " : "lost: ") + failure->text;
}

constexpr OfferId first_offer{1};
constexpr OfferId second_offer{2};

TEST(Mesh, JoinsCoordinatorsAndWorkersAndFollowsTheView) {
  MeshedNode a{{"a", 1}, {.is_worker = false}, tls().a};
  MeshedNode b{{"b", 2}, {.is_coordinator = false}, tls().b};
  MeshedNode gateway{{"g", 3}, {.is_coordinator = false, .is_worker = false}, tls().b};
  const LogCapture logged;
  Member wrong{"w", 4};
  wrong.addresses = {{"control", "a-name:1"}};
  for (MeshedNode* node : {&a, &b, &gateway})
    node->see({a.member, b.member, gateway.member, wrong});
  ASSERT_THAT(a.events(1), ElementsAre("2 works"));
  ASSERT_THAT(b.events(1), ElementsAre("1 is up"));
  EXPECT_THAT(logged.text(),
              testing::HasSubstr("node \"w\": its registration is wrong: \"a-name\""));

  const std::string long_text = patterned(20 * mib);
  a.with_peers([&](Peers& peers) {
    for (const NodeId to : {a.id, gateway.id, NodeId{4}}) peers.send(to, {message_with("dropped")});
    for (const std::string& text : {std::string{"first"}, long_text, std::string{}}) {
      peers.send(b.id, {message_with(text)});
    }
  });
  EXPECT_TRUE(b.events(4) ==
              (std::vector<std::string>{"1 is up", "1 first", "1 " + long_text, "1 "}));

  MeshedNode new_b{{"b", 5}, {}, tls().b};
  for (MeshedNode* node : {&a, &new_b}) node->see({a.member, new_b.member});
  EXPECT_THAT(a.events(3), ElementsAre("2 works", "2 down: it has left the cluster", "5 works"));
  new_b.mesh.reset();
  EXPECT_EQ(new_b.events(1).back(), "disconnected");
  EXPECT_THAT(a.events(4).back(), testing::StartsWith("5 down: it closed the connection"));
}

TEST(Mesh, ANodeDeclinesAnInvocationOfAVersionThatItLacks) {
  struct Deaf final : Recorder {
    void on_ended(std::vector<Ended> /*ended*/) override {}
    void record(Changes /*changes*/, std::function<void()> /*stored*/) override {}
  } recorder;
  Node node{{.recorder = &recorder, .cluster = ClusterOptions{NodeId{2}}}};
  Mesh mesh{node, {}, {"b", 2}, {}, {}};
  MeshedNode a{{"a", 1}};
  Member b{"b", 2};
  b.addresses = {{"control", to_string(mesh.control_address())},
                 {"data", to_string(mesh.data_address())}};
  mesh.see({.members = {{"a", a.member}, {"b", b}}});
  a.see({a.member, b});
  ASSERT_THAT(a.events(1), ElementsAre("2 works"));
  a.with_peers([](Peers& peers) {
    peers.send(NodeId{2}, {{message::Run{RemoteTaskId{7}}, {.number = 1}}});
  });
  EXPECT_THAT(a.events(3), ElementsAre("2 works", "2 declines 7", "2 has no free slots"));
}

TEST(Mesh, AdvertisesAndRefusesWhatIsUnsafe) {
  const MeshedNode node{{"a", 1}, {.advertise = "127.0.0.9"}};
  EXPECT_EQ(node.mesh->control_address().host, "127.0.0.9");
  EXPECT_EQ(node.mesh->data_address().host, "127.0.0.9");
  for (const ClusterSettings& settings :
       {ClusterSettings{.control = {"0.0.0.0"}}, ClusterSettings{.data = {"0.0.0.0"}}}) {
    EXPECT_THAT(error_of([&] { MeshedNode({"b", 2}, settings); }), HasSubstr("without TLS"));
  }
}

TEST(Mesh, FetchesWhatIsOfferedWhileItLives) {
  MeshedNode a{{"a", 1}}, b{{"b", 2}};
  const std::string bytes = patterned(mib);
  const Payload before = b.store->copy(bytes);  // So that the offer does not start its segment.
  Payload held = b.offer(first_offer, bytes.substr(8));
  const ByteSource source{false, b.id, first_offer};
  auto early = a.fetch(source, 3, 500 * kib);
  a.see({a.member, b.member});
  EXPECT_TRUE(text_of(std::move(early)) == bytes.substr(11, 500 * kib));

  a.store = make_store(64 * kib);
  EXPECT_THAT(text_of(a.fetch(source, 0, 500 * kib)), testing::StartsWith("full: cannot fetch"));
  b.withdraw(first_offer);
  EXPECT_THAT(
      text_of(a.fetch(source, 0, 10)),
      testing::MatchesRegex("lost: cannot fetch 10 B from node \"b\" at .*no longer has.*"));
  held = b.offer(second_offer, bytes);
  held = {};
  EXPECT_THAT(text_of(a.fetch({false, b.id, second_offer}, 0, 10)), HasSubstr("no longer has"));
  EXPECT_THAT(text_of(a.fetch({false, NodeId{9}, first_offer}, 0, 10)),
              HasSubstr("not in the cluster"));
}

TEST(Mesh, FetchesAgainAfterDamageOrABrokenConnection) {
  MeshedNode b{{"b", 2}};
  const std::string bytes = patterned(8 * mib);
  const Payload held = b.offer(first_offer, bytes);
  for (const bool breaks : {false, true}) {
    MeshedNode a{{"a", 1}};
    Proxy proxy{b.mesh->data_address()};
    (breaks ? proxy.break_at : proxy.damage_at) = 100 * kib;
    Member behind = b.member;
    behind.addresses["data"] = to_string(proxy.address());
    a.see({behind});
    EXPECT_TRUE(text_of(a.fetch({false, b.id, first_offer}, 0, bytes.size())) == bytes);
    if (breaks) {
      EXPECT_EQ(proxy.passed, proxy.break_at);
    } else {
      EXPECT_GT(proxy.passed, bytes.size() + 100 * kib);
    }
  }
}

TEST(Mesh, FetchesFailWhenTheOwnerLeavesOrStaysOutOfReach) {
  MeshedNode a{{"a", 1}}, b{{"b", 2}};
  const Payload held = b.offer(first_offer, patterned(mib));
  const ByteSource source{false, b.id, first_offer};
  Proxy proxy{b.mesh->data_address()};
  proxy.hold_at = 100 * kib;
  Member behind = b.member;
  behind.addresses["data"] = to_string(proxy.address());
  a.see({behind});
  auto stuck = a.fetch(source, 0, mib);
  ASSERT_TRUE(eventually([&] { return proxy.passed == proxy.hold_at; }));
  a.see({});
  EXPECT_THAT(text_of(std::move(stuck)), HasSubstr("it has left the cluster"));
  EXPECT_THAT(text_of(a.fetch(source, 0, mib)), HasSubstr("it has left the cluster"));
  EXPECT_TRUE(eventually([&] { return a.taken() == 0; }));

  const ReservedPort closed;
  behind.addresses["data"] = closed.address();
  a.see({behind});
  EXPECT_THAT(text_of(a.fetch(source, 0, mib)), HasSubstr("Connection refused"));
}

TEST(Mesh, AnswersLoadsOnTheLoopAndDropsLateAnswers) {
  std::function<void(LoadAnswer)> kept;
  MeshedNode node{
      {"a", 1}, {}, {}, [&](const CodeName& name, std::function<void(LoadAnswer)> done) {
        if (name.app == "now") return done("at once");
        kept = std::move(done);
      }};
  const auto load = [&](const char* app) {
    return node.ask<LoadAnswer>([&](Peers& peers, auto done) { peers.load({app}, done); });
  };
  EXPECT_EQ(std::get<std::string>(load("now").get()), "at once");
  auto later = load("later");
  kept(LoadedCode{{AppId{7}}});
  EXPECT_EQ(std::get<LoadedCode>(later.get()).handle.id, AppId{7});

  auto dropped = load("never");
  node.mesh.reset();
  EXPECT_THROW(dropped.get(), std::future_error);
  const auto files = std::make_shared<int>();
  kept(LoadedCode{{}, files});
  EXPECT_EQ(files.use_count(), 1);
}

class Overflowing : public testing::Test {
 protected:
  std::uint64_t number(const char* statement) {
    postgres::Pool pool{{postgres_.connection_string()}};
    const postgres::Rows rows = pool.run(postgres::Query{statement});
    return rows.size() > 0 ? rows.number(0, 0) : 0;
  }
  std::uint64_t chunks() { return number("SELECT count(*) FROM sakia.overflow"); }

  const ScratchFolder folder_;
  LocalServer postgres_{LocalServer::Kind::postgres, folder_.path / "postgres"};
  ClusterSettings settings_{.name = "test", .postgres = {postgres_.connection_string()}};
};

TEST_F(Overflowing, AnyNodeReadsAnyRangeUntilItIsWithdrawn) {
  constexpr std::uint64_t chunk = overflow_limits::chunk_size;
  MeshedNode a{{"a", 1}, settings_}, b{{"b", 2}, settings_};
  const std::string bytes = patterned(2 * overflow_limits::batch_size + chunk);
  const ByteSource source{true, a.id, first_offer};
  ASSERT_EQ(a.overflow(first_offer, bytes).get(), "");
  ASSERT_EQ(b.overflow(first_offer, "another").get(), "");
  EXPECT_EQ(a.taken(), 0);
  postgres_.restart();

  const std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges{
      {chunk - 1, 2}, {chunk, chunk}, {bytes.size(), 0}, {5, bytes.size() - 5}, {0, bytes.size()}};
  for (const auto& [offset, size] : ranges) {
    auto own = a.fetch(source, offset, size);
    auto other = a.fetch({true, b.id, first_offer}, 2, 5);
    EXPECT_TRUE(text_of(b.fetch(source, offset, size)) == bytes.substr(offset, size)) << offset;
    EXPECT_TRUE(text_of(std::move(own)) == bytes.substr(offset, size)) << offset;
    EXPECT_EQ(text_of(std::move(other)), "other");
  }
  EXPECT_THAT(text_of(a.fetch({true, b.id, first_offer}, 2, 6)), HasSubstr("ends before"));
  const Got copy = b.fetch(source, 0, mib).get();
  EXPECT_EQ(std::get<Payload>(b.fetch(source, kib, kib).get()).block(),
            std::get<Payload>(copy).block());
  b.store = make_store(64 * kib);
  EXPECT_THAT(text_of(b.fetch(source, 0, mib)), testing::StartsWith("full: "));

  a.withdraw(first_offer);
  EXPECT_TRUE(eventually([&] { return chunks() == 1; }));
  EXPECT_EQ(text_of(b.fetch(source, 0, 10)),
            "lost: cannot fetch 10 B from PostgreSQL: it does not have those bytes");
}

TEST_F(Overflowing, ManySmallObjectsShareRoundTripsAndLeaveNothing) {
  MeshedNode node{{"a", 1}, settings_};
  constexpr std::uint64_t objects = 3000;
  const auto text = [](std::uint64_t i) { return std::to_string(i).substr(0, i % 5); };
  std::vector<std::future<std::string>> puts;
  for (std::uint64_t i = 0; i < objects; ++i) puts.push_back(node.overflow(OfferId{i}, text(i)));
  for (auto& put : puts) ASSERT_EQ(put.get(), "");
  EXPECT_EQ(chunks(), objects);
  for (std::uint64_t i = 0; i < objects; i += 97) {
    EXPECT_EQ(text_of(node.fetch({true, node.id, OfferId{i}}, 0, text(i).size())), text(i));
  }

  postgres::Pool pool{settings_.postgres};
  auto gate = pool.use([](postgres::Connection& connection) {
    connection.run(std::array{postgres::Query{"BEGIN"}, postgres::Query{"LOCK sakia.overflow"}});
  });
  auto needless = node.overflow(OfferId{objects}, patterned(3 * overflow_limits::batch_size));
  for (std::uint64_t i = 0; i <= objects; ++i) node.withdraw(OfferId{i});
  gate.reset();
  EXPECT_EQ(needless.get(), "it is no longer needed");
  EXPECT_TRUE(eventually([&] { return chunks() == 0; }));
}

TEST_F(Overflowing, FailsWhilePostgresIsAwayOrRefusesAndTidiesUpAfterwards) {
  chunks();  // It makes the schema, which may take longer than the node waits.
  settings_.postgres.patience = 3s;
  MeshedNode node{{"a", 1}, settings_};
  ASSERT_EQ(node.overflow(first_offer, "kept").get(), "");
  number("ALTER TABLE sakia.overflow ADD CONSTRAINT no_room CHECK (length(bytes) < 10)");
  EXPECT_THAT(node.overflow(second_offer, patterned(mib)).get(), HasSubstr("no_room"));
  EXPECT_EQ(text_of(node.fetch({true, node.id, first_offer}, 0, 4)), "kept");
  EXPECT_EQ(node.taken(), 0);

  postgres_.kill();
  auto put = node.overflow(second_offer, "lost");
  auto got = node.fetch({true, node.id, first_offer}, 0, 4);
  node.withdraw(first_offer);
  EXPECT_THAT(put.get(), HasSubstr("PostgreSQL at " + postgres_.address()));
  EXPECT_THAT(text_of(std::move(got)),
              testing::StartsWith("lost: cannot fetch 4 B from PostgreSQL"));
  postgres_.restart();
  EXPECT_TRUE(eventually([&] { return chunks() == 0; }));
  EXPECT_EQ(node.overflow(second_offer, "again").get(), "");
}

TEST_F(Overflowing, ObjectsLastAsLongAsTheirNode) {
  std::optional<Overflow> overflow{OverflowOptions{settings_.postgres, "test", NodeId{1}, 2s}};
  std::promise<std::string> stored;
  overflow->put(first_offer, Payload{"bytes"}, [&](const auto& error) { stored.set_value(error); });
  ASSERT_EQ(stored.get_future().get(), "");
  const auto expiry = [&] {
    return number("SELECT (extract(epoch FROM expires) * 1000)::int8 FROM sakia.overflow_owners");
  };
  const std::uint64_t first_expiry = expiry();
  ASSERT_GT(first_expiry, 0);
  EXPECT_TRUE(eventually([&] { return expiry() > first_expiry + 500; }));

  OverflowTable table{settings_.postgres, "test"};
  table.put(3, std::array{OverflowTable::Chunk{1, 0, "of a live node"}}, 1h);
  overflow.reset();
  const Overflow other{{settings_.postgres, "test", NodeId{2}, 100ms, true}};
  EXPECT_TRUE(
      eventually([&] { return number("SELECT count(*) FROM sakia.overflow_owners") == 1; }));
  EXPECT_EQ(chunks(), 1);
}

}  // namespace
}  // namespace sakia::impl::wire
