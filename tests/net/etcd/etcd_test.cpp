// The decisions about membership, and the client and the local servers with a real etcd.
#include "core/ids.hpp"
#include "net/etcd/gateway.hpp"
#include "net/etcd/membership.hpp"
#include "net/etcd/rendezvous.hpp"
#include "server/cluster/hand_over.hpp"
#include "tests/support/local_servers.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <random>

namespace sakia::impl {
namespace {

using Standing = LeaseTerm::Standing;
using testing::ElementsAre;
using testing::Key;

/// So that a disk which other tests keep busy cannot end a lease.
constexpr const char* no_sync = "--unsafe-no-fsync";

TEST(RendezvousTest, ANodeMovesOnlyItsShare) {
  const std::vector<std::string_view> all{"n1", "n2", "n3", "n4", "n5"};
  std::map<std::string_view, int> shares;
  for (int app = 0; app < 5000; ++app) {
    const std::string key = "app-" + std::to_string(app);
    const std::string_view first = first_node(key, all);
    ++shares[first];
    std::vector<std::string_view> fewer{all.rbegin(), all.rend()};
    std::erase(fewer, all[app % 5]);
    ASSERT_EQ(first_node(key, fewer) == first, first != all[app % 5]);
  }
  for (const std::string_view node : all) EXPECT_NEAR(shares[node], 1000, 100) << node;
  EXPECT_EQ(first_node("app", {}), "");
}

TEST(RendezvousTest, TheHashNeverChanges) {
  EXPECT_EQ(rendezvous_score("wordcount", "node-1"), 13881279106187398662U);
}

TEST(AppTagTest, NeverChangesAndShowsInEachOrigin) {
  EXPECT_EQ(tag_of("foobar"), AppTag{0x9cf9d7});  // FNV-1a's test vector is 0xbf9cf968.
  const std::uint64_t origin = tagged_origin("foobar");
  EXPECT_EQ(tag_of(RequestId{origin, 1}), tag_of("foobar"));
  EXPECT_NE(tagged_origin("foobar"), origin);
}

TEST(HandOverTest, PausesOnlyBrieflyUnlessItIsUrgent) {
  using enum HandOver::Step;
  HandOver move;
  EXPECT_EQ(move.next(10s, {1, 2s, 1}, false), serve);  // That call is a long one.
  EXPECT_EQ(move.next(11s, {1, 1s, 1}, false), pause);
  EXPECT_EQ(move.next(12s, {1, 2s, 1}, false), pause);
  EXPECT_EQ(move.next(13s, {1, 3s, 1}, false), serve);
  EXPECT_EQ(move.next(14s, {1, 0s, 1}, false), serve);
  EXPECT_EQ(move.next(15s, {0, 0s, 1}, false), pause);
  EXPECT_EQ(move.next(15400ms, {0, 0s, 1}, false), pause);
  EXPECT_EQ(move.next(15500ms, {0, 0s, 1}, false), release);

  HandOver drain;
  EXPECT_EQ(drain.next(10s, {1, 9s, 1}, true), pause);
  EXPECT_EQ(drain.next(20s, {1, 19s, 1}, true), pause);
  EXPECT_EQ(drain.next(21s, {}, true), release);
  EXPECT_EQ(HandOver{}.next(1s, {}, true), pause);  // Counts are final only after a pause.
}

TEST(LeaseTermTest, CountsFromTheQuestionAndStaysLost) {
  LeaseTerm term;
  EXPECT_EQ(term.standing(0s), Standing::in_doubt);
  term.renew(10s, 2s);
  term.renew(9s, 2s);  // A late answer.
  EXPECT_EQ(term.next_renewal(), 10500ms);
  EXPECT_EQ(term.standing(11979ms), Standing::held);
  EXPECT_EQ(term.standing(11980ms), Standing::in_doubt);
  term.renew(20s, 2s);
  EXPECT_EQ(term.standing(21s), Standing::held);
  term.lose();
  term.renew(21s, 2s);
  EXPECT_EQ(term.standing(21s), Standing::lost);
  EXPECT_LT(term.valid_until(), 0s);
}

TEST(OwnershipTest, PlansEachCase) {
  const Member self{"a", 1};
  ClusterView view{.revision = 10, .members = {{"a", self}}};
  view.owners = {{"kept", {"a", 1, 2}},
                 {"deleted", {"a", 1, 3}},
                 {"unheard", {"a", 1, 4}},
                 {"taken", {"b", 1, 9}},
                 {"earlier", {"a", 0, 1}}};
  const std::set<std::string> apps{"kept", "unheard", "taken", "earlier", "free", "new"};
  const Claims held{{"kept", 2}, {"deleted", 3}, {"taken", 5}, {"new", 11}};
  OwnershipMoves moves{{"unheard", "free"}, {{"deleted", 3}}, {{"taken", 5}}};
  EXPECT_EQ(plan_ownership(view, self, apps, held), moves);

  view.members["a"].is_draining = true;
  view.members["worker"] = {.name = "worker", .is_coordinator = false};
  moves.claim = {"unheard"};
  EXPECT_EQ(plan_ownership(view, self, apps, held), moves);

  view.members["b"] = {"b", 1};
  moves.claim.clear();
  moves.hand_over.insert({{"kept", 2}, {"unheard", 4}, {"new", 11}});
  EXPECT_EQ(plan_ownership(view, self, apps, held), moves);
}

/// Nodes that act on late and repeated news of one history.
class ModelCluster {
 public:
  struct Peer {
    Member self;
    ClusterView view;
    Claims held;
  };

  void join_or_die(const std::string& name) {
    const Revision now = truth.revision + 1;
    std::vector<ClusterView::Change> changes;
    if (peers.erase(name) == 0) {
      peers[name].self = {name, now};
      changes.push_back({now, name, std::optional{peers[name].self}});
    } else {
      changes.push_back({now, name, std::optional<Member>{}});
      for (const auto& [app, owner] : truth.owners) {
        if (owner.node == name) changes.push_back({now, app, std::optional<AppOwner>{}});
      }
    }
    commit(changes);
  }

  /// It hears the history up to `revision`, from a little before what it has, and acts.
  void step(Peer& peer, Revision revision, bool loses_answers) {
    std::vector<ClusterView::Change> news;
    for (const auto& change : history_) {
      if (change.revision + 2 > peer.view.revision && change.revision <= revision) {
        news.push_back(change);
      }
    }
    peer.view.apply(news);
    const OwnershipMoves moves = plan_ownership(peer.view, peer.self, apps, peer.held);
    EXPECT_THAT(moves.lost, testing::IsEmpty());
    for (const auto& [app, epoch] : moves.hand_over) {
      peer.held.erase(app);
      if (truth.owners.contains(app) && truth.owners[app].epoch == epoch) {
        commit({{truth.revision + 1, app, std::optional<AppOwner>{}}});
      }
    }
    for (const std::string& app : moves.claim) {
      const AppOwner mine{peer.self.name, peer.self.incarnation, truth.revision + 1};
      if (!truth.owners.contains(app)) commit({{mine.epoch, app, std::optional{mine}}});
      const AppOwner& owner = truth.owners[app];
      if (!loses_answers && owner.is(peer.self)) peer.held[app] = owner.epoch;
    }
  }

  const std::set<std::string> apps{"a", "b", "c", "d", "e", "f"};
  ClusterView truth;
  std::map<std::string, Peer> peers;

 private:
  void commit(const std::vector<ClusterView::Change>& changes) {
    truth.apply(changes);
    history_.insert(history_.end(), changes.begin(), changes.end());
  }

  std::vector<ClusterView::Change> history_;
};

TEST(OwnershipTest, EachAppEndsAtItsFirstNodeAlone) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random{seed};
    ModelCluster cluster;
    for (int step = 0; step < 80; ++step) {
      const std::string name = "n" + std::to_string(random() % 4);
      if (!cluster.peers.contains(name) || random() % 6 == 0) {
        cluster.join_or_die(name);
      } else {
        const Revision lag = std::min<Revision>(random() % 5, cluster.truth.revision);
        cluster.step(cluster.peers[name], cluster.truth.revision - lag, random() % 4 == 0);
      }
    }
    for (int round = 0; round < 3; ++round) {
      for (auto& [name, peer] : cluster.peers) cluster.step(peer, cluster.truth.revision, false);
    }
    for (const auto& [name, peer] : cluster.peers) {
      ASSERT_EQ(peer.view, cluster.truth) << seed;
      for (const std::string& app : cluster.apps) {
        ASSERT_EQ(peer.held.contains(app), first_node(app, peer.view.candidates()) == name) << seed;
      }
    }
  }
}

class EtcdTest : public testing::Test {
 protected:
  void compact() {
    gateway.call("kv/compaction", {{"revision", std::to_string(client.list("x").revision)}});
  }

  Scratch scratch;
  LocalServer server{LocalServer::Kind::etcd, scratch.path / "etcd", {.arguments = {no_sync}}};
  /// Leases are long, but in the tests of their ends.
  MembershipSettings settings{.etcd = {{server.address()}, {}, 5s}, .time_to_live = 60s};
  etcd::Gateway gateway{settings.etcd};
  etcd::Client client{settings.etcd};
};

TEST_F(EtcdTest, NodesSeeEachOtherAndHandAppsOver) {
  Member first{"first", UINT64_MAX, false, true, false, {{"control", "127.0.0.1:1"}}};
  first.pid = 7;
  const Member second{"zweiter/ü", 2};
  std::atomic<int> changes = 0;
  Membership a{settings, first};
  Membership b{settings, second, [&] { ++changes; }};
  EXPECT_EQ(b.view()->members,
            (std::map<std::string, Member>{{"first", first}, {second.name, second}}));

  const std::string app = "an\0app\xff"s;
  const AppOwner owner = a.claim(app);
  EXPECT_TRUE(owner.is(first));
  EXPECT_EQ(a.claim(app), owner);
  EXPECT_EQ(b.claim(app), owner);
  a.set_draining(first.is_draining = true);
  ASSERT_TRUE(eventually([&] { return b.view()->members.at("first") == first && changes > 0; }));
  EXPECT_EQ(b.view()->owners.at(app), owner);

  const AppVersions versions{{UINT64_MAX, "hash"}};
  a.list_app(app, owner.epoch, versions);
  ASSERT_TRUE(eventually([&] { return b.view()->apps.contains(app); }));
  EXPECT_EQ(b.view()->standby_of(app), second.name);

  a.release(app, owner.epoch);
  const AppOwner next = b.claim(app);
  EXPECT_TRUE(next.is(second));
  EXPECT_GT(next.epoch, owner.epoch);
  a.release(app, owner.epoch);  // A late copy.
  EXPECT_EQ(a.claim(app), next);
  a.list_app(app, owner.epoch, {});
  a.unlist_app(app, owner.epoch);
  EXPECT_EQ(Membership::look(settings).apps.at(app), versions);
  EXPECT_EQ(Membership::look(settings).standby_of(app), "");
  b.unlist_app(app, next.epoch);
  EXPECT_THAT(Membership::look(settings).apps, testing::IsEmpty());

  b.leave();
  EXPECT_EQ(b.lease().standing(uptime()), Standing::lost);
  EXPECT_THROW(b.claim("other"), LeaseLost);
  EXPECT_THROW(b.set_draining(true), LeaseLost);
  ASSERT_TRUE(eventually([&] { return a.view()->owners.empty(); }));
  EXPECT_THAT(a.view()->members, ElementsAre(Key("first")));

  client.create("sakia/nodes/newer", R"({"format":2})", {});
  client.create("sakia/owners/its", "\xff", {});
  EXPECT_FALSE(a.claim("its").is(first));
  client.revoke(client.get("sakia/nodes/first")->lease);
  ASSERT_TRUE(eventually([&] { return a.view()->members.empty(); }));
  EXPECT_EQ(a.lease().standing(uptime()), Standing::lost);
  EXPECT_THROW((Membership{settings, {"two\nlines"}}), UsageError);
}

TEST_F(EtcdTest, AFrozenNodeIsGoneWithinThreeSecondsAndHearsOfIt) {
  const MembershipSettings usual{settings.etcd};
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      std::atomic<int> changes = 0;
      Membership frozen{usual, {"frozen", 1}, [&] { ++changes; }};
      frozen.claim("app");
      ::_exit(eventually([&] { return frozen.lease().standing(uptime()) == Standing::lost; }) &&
                      eventually([&] { return changes > 0; })
                  ? 0
                  : 1);
    } catch (...) {
      ::_exit(2);
    }
  }
  Membership live{usual, {"live", 1}};
  auto twin = std::async(std::launch::async, [&] { Membership{usual, {"live", 2}}; });
  ASSERT_TRUE(eventually([&] { return live.view()->owners.contains("app"); }));
  const Revision epoch = live.view()->owners.at("app").epoch;
  freeze(child);
  const Duration start = uptime();
  auto standby = std::async(std::launch::async, [&] {
    return std::make_unique<Membership>(usual, Member{"frozen", 2});
  });
  ASSERT_TRUE(eventually([&] { return live.view()->owners.empty(); }));
  EXPECT_LT(uptime() - start, 3s);
  EXPECT_GT(standby.get()->claim("app").epoch, epoch);

  thaw(child);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT([&] { twin.get(); }, fails_with<NameTaken>("already named \"live\""));
  EXPECT_EQ(live.view()->members.at("live").incarnation, 1);
}

TEST_F(EtcdTest, LeaseAndViewOutliveARestart) {
  Membership other{settings, {"other", 1}};
  settings.time_to_live = 2s;
  std::atomic<int> changes = 0;
  Membership node{settings, {"node", 1}, [&] { ++changes; }};
  const AppOwner owner = node.claim("app");
  ASSERT_TRUE(eventually([&] { return changes == 1; }));
  server.kill();
  EXPECT_THROW(node.claim("more"), EtcdUnavailable);
  ASSERT_TRUE(eventually([&] { return changes == 2; }));
  EXPECT_EQ(node.lease().standing(uptime()), Standing::in_doubt);

  server.restart();
  other.leave();
  compact();
  ASSERT_TRUE(eventually([&] { return node.lease().standing(uptime()) == Standing::held; }));
  ASSERT_TRUE(eventually([&] { return node.view()->members.size() == 1; }));
  EXPECT_EQ(node.view()->owners.at("app"), owner);

  server.kill();
  std::filesystem::remove_all(scratch.path / "etcd/data");
  server.restart();
  ASSERT_TRUE(eventually([&] { return node.view()->members.empty(); }));
  EXPECT_EQ(node.lease().standing(uptime()), Standing::lost);
}

TEST_F(EtcdTest, AWatchSaysWhenItCannotResume) {
  const Revision made = client.create("x/key", "", {})->created;
  client.erase("x/key", made);
  std::vector<bool> has_value;
  const auto take = [&](const std::vector<etcd::Entry>& entries) {
    for (const auto& entry : entries) has_value.push_back(entry.value.has_value());
  };
  ASSERT_TRUE(eventually([&] {
    has_value.clear();
    return client.watch("x/", made, 150ms, take) && !has_value.empty();
  }));
  EXPECT_THAT(has_value, ElementsAre(true, false));
  compact();
  EXPECT_FALSE(client.watch("x/", made, 20s, take));
  EXPECT_FALSE(client.watch("x/", made + 100, 20s, take));
}

TEST_F(EtcdTest, ListsInPages) {
  for (char first = 'a'; first < 'k'; ++first) {
    etcd::Json puts;
    for (int i = 0; i < 110; ++i) {
      // In base64, for keys that start with `x/x`.
      const std::string key{'e', 'C', '9', '4', first, "ABCDEFGHIJK"[i / 10], "0123456789"[i % 10],
                            'A'};
      puts.push_back({{"request_put", {{"key", key}}}});
    }
    gateway.call("kv/txn", {{"success", puts}});
  }
  std::set<std::string> keys;
  for (const auto& entry : client.list("x/").entries) EXPECT_TRUE(keys.insert(entry.key).second);
  EXPECT_EQ(keys.size(), 1100);
}

TEST(EtcdClusterTest, LeaseAndViewOutliveAFrozenLeader) {
  const Scratch scratch;
  const std::array<ReservedPort, 3> peers;
  const auto start = [&](std::size_t number) {
    const std::string name = "m" + std::to_string(number);
    const std::string url = "http://" + peers.at(number).address();
    const std::string all = "m0=http://" + peers[0].address() + ",m1=http://" + peers[1].address() +
                            ",m2=http://" + peers[2].address();
    return std::make_unique<LocalServer>(
        LocalServer::Kind::etcd, scratch.path / name,
        LocalServer::Options{.arguments = {"--name=" + name, "--listen-peer-urls=" + url,
                                           "--initial-advertise-peer-urls=" + url,
                                           "--initial-cluster=" + all, "--election-timeout=600",
                                           no_sync}});
  };
  auto second = std::async(std::launch::async, start, 1);
  auto third = std::async(std::launch::async, start, 2);
  std::array members{start(0), second.get(), third.get()};
  std::partition(members.begin(), members.end(), [](const auto& member) {
    const auto status = etcd::Gateway{{{member->address()}, {}, 5s}}.call("maintenance/status",
                                                                          etcd::Json::object());
    return status["leader"] == status["header"]["member_id"];
  });
  const ReservedPort closed;
  const MembershipSettings settings{
      {{closed.address(), members[0]->address(), members[1]->address(), members[2]->address()}}};
  const Membership node{settings, {"node", 1}};

  freeze(pid_of(*members[0]));
  const Duration frozen_at = uptime();
  etcd::Client other{{{members[2]->address()}}};
  ASSERT_TRUE(eventually([&] {
    try {
      return other.create("sakia/owners/app", "", {}).has_value();
    } catch (const EtcdUnavailable&) {
      return false;
    }
  }));
  ASSERT_TRUE(eventually([&] { return node.view()->owners.contains("app"); }));
  ASSERT_TRUE(eventually([&] { return node.lease().valid_until() > frozen_at + 2500ms; }));
  EXPECT_THAT(node.view()->members, ElementsAre(Key("node")));
  etcd::Client hasty{{{members[0]->address()}, {}, 50ms}};
  EXPECT_THAT([&] { hasty.get("key"); }, fails_with<EtcdUnavailable>("no answer within 50ms"));
}

TEST(EtcdAccessTest, UsesCertificatesAndRenewsItsToken) {
  const Scratch scratch;
  const TlsFiles ours = scratch.certificate("ours");
  LocalServer server{LocalServer::Kind::etcd, scratch.path / "etcd", {ours, {"--bcrypt-cost=4"}}};
  const auto as = [&](const Access& access) {
    return EtcdSettings{{server.address()}, access, 5s};
  };
  const Access root{"root", "two words", ours};
  etcd::Gateway admin{as(root)};
  admin.call("auth/user/add", {{"name", "root"}, {"password", root.password}});
  admin.call("auth/user/grant", {{"user", "root"}, {"role", "root"}});
  admin.call("auth/enable", etcd::Json::object());

  Membership node{{as(root), "sakia", 60s}, {"node", 1}};
  etcd::Client client{as(root)};
  const Revision revision = client.list("sakia/").revision;
  // Changing a password ends the user's tokens.
  admin.call("auth/user/changepw", {{"name", "root"}, {"password", root.password}});
  EXPECT_TRUE(client.watch("sakia/", revision, 1ms, [](const auto&) {}));
  node.claim("app");
  EXPECT_TRUE(eventually([&] { return node.view()->owners.contains("app"); }));

  const auto read_as = [&](const Access& access) { etcd::Client{as(access)}.get("key"); };
  EXPECT_THAT([&] { read_as({"root", "wrong", ours}); }, fails_with("authentication failed"));
  EXPECT_THAT([&] { read_as({.tls = ours}); }, fails_with("user name is empty"));
  EXPECT_THROW(read_as({"root", root.password, TlsFiles{ours.authority}}), EtcdUnavailable);
  const TlsFiles distrusting{scratch.certificate("other").authority, ours.certificate, ours.key};
  EXPECT_THAT([&] { read_as({"root", root.password, distrusting}); }, fails_with("certificate"));
}

TEST(LocalServerTest, DiesWithItsParent) {
  const Scratch scratch;
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = ::fork();
  if (parent == 0) {
    try {
      const LocalServer etcd{LocalServer::Kind::etcd, scratch.path / "etcd"};
      const LocalServer redis{LocalServer::Kind::redis, scratch.path / "redis"};
      const std::array pids{pid_of(etcd), pid_of(redis)};
      if (::write(ends[1], pids.data(), sizeof pids) > 0) ::raise(SIGKILL);
    } catch (...) {
    }
    ::_exit(1);
  }
  const Fd reader{ends[0]};
  ::close(ends[1]);
  ::waitpid(parent, nullptr, 0);
  std::array<pid_t, 2> pids{};
  ASSERT_GT(::read(reader.get(), pids.data(), sizeof pids), 0);
  for (const pid_t pid : pids) {
    EXPECT_TRUE(eventually([&] { return ::waitpid(pid, nullptr, WNOHANG) == pid; }));
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
}

TEST(LocalServerTest, SaysWhyItDidNotStart) {
  const Scratch scratch;
  const auto start = [&] {
    LocalServer{LocalServer::Kind::redis, scratch.path, {.arguments = {"--no-such", "thing"}}};
  };
  EXPECT_THAT(start, fails_with("Bad directive"));
}

}  // namespace
}  // namespace sakia::impl
