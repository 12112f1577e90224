#include "actors/divisible.hpp"
#include "actors/partitions/held_slots.hpp"
#include "actors/partitions/slot_ledger.hpp"
#include "actors/scheduler/serial_groups.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

TEST(Divisible, OnlyIfCallsAndPutsAloneFireSerialFunctions) {
  const FunctionSpec serial{.name = "f", .is_serial = true};
  const TriggerSpec at_once{.bucket = "in", .kind = "immediate", .run = "f"};
  const auto is_spread = [](const auto& plan) {
    return is_divisible_by_group(*plan) && has_independent_requests(without_divided_groups(*plan));
  };
  EXPECT_TRUE(is_spread(plan_of({serial})));
  EXPECT_TRUE(is_spread(plan_of({serial}, {at_once}, 1000, {{.name = "in"}})));
  EXPECT_FALSE(is_spread(plan_of({{.name = "g", .sends = {"in"}}, serial}, {at_once})));
  EXPECT_FALSE(is_spread(plan_of({serial}, {at_once}, 1000, {{.name = "in", .external = true}})));
  EXPECT_FALSE(is_spread(plan_of({serial, {.name = "g", .max_concurrency = 2}})));
}

/// A home and its followers, with clocks that differ. Calls come anywhere, messages take any time,
/// requests outlast their invocations, and nodes die. It checks each start of an invocation.
class GroupWorld {
 public:
  explicit GroupWorld(std::uint64_t seed) : random_{seed} {
    replace_home();
    for (int i = 0; i < 3; ++i) add_follower();
  }

  void step(bool is_calm) {
    now_ += std::chrono::microseconds{1 + random_() % (is_one_in(100) ? 500'000 : 4000)};
    if (!is_calm && is_one_in(3)) call();
    if (!is_calm && is_one_in(1500)) kill_follower();
    if (!is_calm && is_one_in(3000)) replace_home();
    if (is_one_in(5)) begin_exchange();
    if (is_one_in(100)) adopt();
    ledger_->advance(clock_of(*home_));
    confirm();
    for (Node* node : living()) work(*node);
    for (const auto& follower : followers_) {
      if (is_one_in(2)) take_terms(*follower);
      if (is_one_in(2)) take_report(*follower);
    }
  }

  [[nodiscard]] bool is_done() const { return open_.empty() && waiting_.empty(); }
  [[nodiscard]] std::size_t holders() const { return ledger_->table().holders.size(); }

  std::size_t at_followers = 0;
  std::size_t as_guests = 0;
  std::size_t resumed = 0;

 private:
  struct Request {
    enum class Stage { storing, launched, joined, running, over };
    std::uint64_t number = 0;
    std::string group;
    std::vector<std::uint64_t> after;  ///< Were acknowledged before it was sent.
    Time rank{};
    Time not_before{};
    Stage stage = Stage::storing;
    std::shared_ptr<SlotUse> use{};
  };
  struct Node {
    Node(SlotHolder self, Duration its_skew, std::uint64_t last_claim)
        : skew{its_skew}, groups{4s, last_claim}, held{self} {}
    Duration skew;
    SerialGroups groups;
    std::shared_ptr<SlotUsage> usage = std::make_shared<SlotUsage>();
    std::map<std::uint64_t, Request> requests;
    HeldSlots held;
    std::deque<std::pair<std::uint64_t, std::shared_ptr<const SlotTerms>>> terms;
    std::deque<std::pair<std::uint64_t, SlotReport>> reports;
    std::uint64_t reported = 0;
    Time reported_clock{};
  };
  using NodePtr = std::unique_ptr<Node>;
  using enum Request::Stage;

  bool is_one_in(std::uint64_t count) { return random_() % count == 0; }
  [[nodiscard]] Time clock_of(const Node& node) const { return now_ + node.skew; }
  static SlotSet slots_of(const Request& one) { return SlotSet{}.set(slot_of(one.group)); }
  static InvocationKey key_of(const Request& one) { return {{0, one.number}, 1}; }

  NodePtr new_node(PartitionId partition) {
    return std::make_unique<Node>(SlotHolder{partition}, std::chrono::milliseconds{random_() % 200},
                                  random_() / 2);
  }
  void add_follower() { followers_.push_back(new_node(PartitionId{random_() | 1U})); }
  std::vector<Node*> living() {
    std::vector<Node*> nodes{home_.get()};
    for (const auto& follower : followers_) nodes.push_back(follower.get());
    return nodes;
  }

  void call() {
    Request request{++last_request_, "g" + std::to_string(random_() % 12)};
    for (const auto& [number, group] : open_) {
      if (group == request.group) request.after.push_back(number);
    }
    // Some are for the home whoever has their slot, as a delayed put is.
    const bool must_go_home = is_one_in(25);
    for (const auto& follower : followers_) {
      const HeldSlots& held = follower->held;
      if (must_go_home || held.terms().table.holder_of(slots_of(request)) != held.self()) continue;
      request.use = std::make_shared<SlotUse>(follower->usage, slots_of(request));
      ++at_followers;
      return accept(*follower, std::move(request));
    }
    request.use = std::make_shared<SlotUse>(home_->usage, slots_of(request));
    waiting_.push_back(std::move(request));
  }

  void accept(Node& node, Request request) {
    request.rank = clock_of(node);
    const std::uint64_t number = request.number;
    node.requests[number] = std::move(request);
  }

  void confirm() {
    std::uint64_t exchange = dead_.empty() ? exchanges_ : 0;
    Time clock{};
    for (const auto& follower : followers_) {
      exchange = std::min(exchange, follower->reported);
      clock = std::max(clock, follower->reported_clock);
    }
    if (confirming_.first == 0) confirming_ = {exchange, clock};
    if (confirming_.second < clock_of(*home_))
      ledger_->confirm(std::exchange(confirming_, {}).first);
    for (Request& request : std::exchange(waiting_, {})) {
      ledger_->are_closed(slots_of(request)) ? accept(*home_, std::move(request))
                                             : waiting_.push_back(std::move(request));
    }
  }

  /// Launched requests reach the scheduler in the order of their launches, which is by number here.
  void join_all(Node& node) {
    for (auto& [number, request] : node.requests) {
      if (request.stage != launched) continue;
      request.stage = joined;
      const auto invocation = std::make_shared<const Invocation>(
          Invocation{.request = std::make_shared<const RequestInfo>(RequestInfo{{0, number}}),
                     .serial = 1,
                     .inputs = {store_->make_object({.group = request.group}, {})}});
      node.groups.join({}, *plan_, {invocation, request.rank, request.not_before});
    }
  }

  void work(Node& node) {
    const bool stores = is_one_in(3);
    for (auto next = node.requests.begin(); next != node.requests.end();) {
      Request& request = next->second;
      if (request.stage == storing && stores) {
        request.stage = launched;
        request.use->on_started();
        open_[request.number] = request.group;
      } else if (request.stage == running && is_one_in(12)) {
        request.stage = over;
        open_.erase(request.number);
        busy_until_[request.group] = now_;
        node.groups.leave({}, {key_of(request)}, clock_of(node));
      }
      next = request.stage == over && is_one_in(20) ? node.requests.erase(next) : std::next(next);
    }
    if (is_one_in(2)) join_all(node);
    schedule(node);
  }

  void schedule(Node& node) {
    if (&node == home_.get()) tell(node, group_command::SetAway{"test", ledger_->away()});
    for (const NodeInvocation& turn : node.groups.take_turns(clock_of(node))) {
      Request& request = node.requests.at(turn.key.request.serial);
      request.stage = running;
      ASSERT_LE(std::exchange(busy_until_[request.group], never), now_) << "two run at once";
      for (const std::uint64_t earlier : request.after) {
        ASSERT_FALSE(open_.contains(earlier)) << request.number << " has passed " << earlier;
      }
    }
    for (auto& [kind, app, claim] : std::exchange(node.groups.sharing().news, {})) {
      if (kind == GroupNews::Kind::claimed) ledger_->add_claim(claim);
      if (kind == GroupNews::Kind::withdrawn) ledger_->remove_claim(claim.number);
      if (kind == GroupNews::Kind::guest_turn) node.held.on_guest_turn(claim.number);
    }
  }

  void tell(Node& node, GroupCommand command) {
    node.groups.sharing().apply(std::move(command), clock_of(node));
  }

  void begin_exchange() {
    SlotTerms terms = ledger_->next_terms(++exchanges_, *home_->usage, true, clock_of(*home_));
    terms.epoch = epoch_;
    const auto shared = std::make_shared<const SlotTerms>(std::move(terms));
    for (const auto& follower : followers_) follower->terms.emplace_back(exchanges_, shared);
  }

  void take_terms(Node& node) {
    if (node.terms.empty()) return;
    const auto [exchange, terms] = node.terms.front();
    node.terms.pop_front();
    const Time now = clock_of(node);
    const Time free_from = terms->epoch == node.held.terms().epoch ? Time{} : now + 4s;
    node.held.on_terms(terms);
    const HeldSlots::Settling settling = node.held.unsettled(*node.usage);
    join_all(node);
    node.held.settle(settling);
    tell(node,
         group_command::SetGuests{"test", node.held.choose_guests(*node.usage, now), free_from});
    if (is_one_in(2)) schedule(node);
    SlotReport report = node.held.report(*node.usage, false, now);
    report.takes_calls = true;
    if (terms->epoch == epoch_) node.reports.emplace_back(exchange, std::move(report));
  }

  void take_report(Node& node) {
    if (node.reports.empty()) return;
    const auto [exchange, report] = node.reports.front();
    node.reports.pop_front();
    for (const std::uint64_t claim : ledger_->on_report(exchange, report).granted) {
      tell(*home_, group_command::Grant{claim});
      ++as_guests;
    }
    node.reported = exchange;
    node.reported_clock = report.clock;
  }

  /// Its attempts run on for a while. It takes longer to notice than clocks differ.
  void bury(const Node& node) {
    for (const auto& [number, request] : node.requests) {
      if (request.stage == running) busy_until_[request.group] = now_ + 3s;
    }
    now_ += 500ms;
  }

  void resume(Node& from) {
    for (auto& [number, request] : from.requests) {
      if (request.stage == over || request.stage == storing) continue;
      request.stage = launched;
      request.not_before = clock_of(*home_) + 4s;
      request.use = std::make_shared<SlotUse>(home_->usage, slots_of(request));
      home_->requests[number] = std::move(request);
      ++resumed;
    }
  }

  void kill_follower() {
    const auto victim = followers_.begin() + static_cast<std::ptrdiff_t>(random_() % 3);
    bury(**victim);
    ledger_->on_lost((*victim)->held.self().partition, never);
    dead_.push_back(std::move(*victim));
    followers_.erase(victim);
    add_follower();
  }

  void adopt() {
    for (const NodePtr& node : std::exchange(dead_, {})) {
      resume(*node);
      ledger_->on_lost(node->held.self().partition, clock_of(*home_) + 4s);
    }
    join_all(*home_);
  }

  void replace_home() {
    const NodePtr former = std::exchange(home_, new_node({}));
    if (former) bury(*former);
    std::set<PartitionId> others;
    for (const auto& node : dead_) others.insert(node->held.self().partition);
    for (const auto& node : followers_) {
      others.insert(node->held.self().partition);
      node->reports.clear();
      node->reported = 0;
    }
    const Time until = clock_of(*home_) + (former ? 4s : 0s);
    ledger_.emplace(others, until);
    home_->groups.hold("test", until, clock_of(*home_));
    ++epoch_;
    confirming_ = {};
    waiting_.clear();
    if (former) resume(*former);
  }

  std::mt19937_64 random_;
  const std::shared_ptr<const Plan> plan_ = plan_of({{.name = "f", .is_serial = true}});
  const std::shared_ptr<AppStore> store_ = small_store();
  Time now_{1000h};
  NodePtr home_;
  std::vector<NodePtr> followers_;
  std::vector<NodePtr> dead_;  ///< Until they are adopted.
  std::optional<SlotLedger> ledger_;
  std::uint64_t epoch_ = 0;
  std::uint64_t exchanges_ = 0;
  std::pair<std::uint64_t, Time> confirming_;
  std::vector<Request> waiting_;  ///< At the home, for their slots to close.

  std::uint64_t last_request_ = 0;
  std::map<std::uint64_t, std::string> open_;  ///< Acknowledged, and yet to finish.
  std::map<std::string, Time> busy_until_;
};

TEST(GroupSlots, EachGroupRunsOneAtATimeAndInOrderThroughMovesAndDeaths) {
  std::size_t at_followers = 0;
  std::size_t as_guests = 0;
  std::size_t resumed = 0;
  for (std::uint64_t seed = 1; seed <= 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    GroupWorld world{seed};
    for (int i = 0; i < 2000 && !HasFailure(); ++i) world.step(false);
    for (int i = 0; i < 20'000 && !(world.is_done() && world.holders() == 4); ++i) world.step(true);
    EXPECT_TRUE(world.is_done());
    EXPECT_EQ(world.holders(), 4);
    at_followers += world.at_followers;
    as_guests += world.as_guests;
    resumed += world.resumed;
  }
  EXPECT_GT(at_followers, 500);
  EXPECT_GT(as_guests, 30);
  EXPECT_GT(resumed, 30);
}

}  // namespace
}  // namespace sakia::impl
