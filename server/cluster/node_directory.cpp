#include "server/cluster/node_directory.hpp"

#include "actors/apps/refusal.hpp"
#include "core/clock.hpp"
#include "core/salted_name.hpp"
#include "core/text.hpp"
#include "net/etcd/rendezvous.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

/// A deploy that still waits asks again much sooner.
constexpr Duration wish_time = std::chrono::milliseconds{100};
constexpr Duration stop_time = std::chrono::seconds{3};
constexpr std::size_t most_former_names = 1000;

/// Null if there is none.
const Member* coordinator_in(const ClusterView& view, const std::string& app) {
  const auto owner = view.owners.find(app);
  const bool is_owned = owner != view.owners.end();
  const auto member = view.members.find(is_owned ? owner->second.node
                                                 : std::string{first_node(app, view.candidates())});
  return member == view.members.end() ? nullptr : &member->second;
}

}  // namespace

NodeDirectory::NodeDirectory(Member self, AppStores& stores, std::function<void()> wake)
    : stores_{stores}, wake_{std::move(wake)}, self_{std::move(self)} {}

void NodeDirectory::set_self(Member self) {
  const std::lock_guard lock{mutex_};
  self_ = std::move(self);
}

void NodeDirectory::set_restored_requests(RestoredRequests requests) {
  const std::lock_guard lock{mutex_};
  restored_ = std::move(requests);
}

void NodeDirectory::see(std::shared_ptr<const ClusterView> view, Duration lease_end) {
  const std::lock_guard lock{mutex_};
  lease_end_ = lease_end;
  if (view == view_) return;
  for (const auto& [app, facts] : view_->facts) {
    if (!view->facts.contains(app)) claims_.set(app, {});
  }
  for (const auto& [app, facts] : view->facts) {
    const auto known = view_->facts.find(app);
    if (known == view_->facts.end() || known->second != facts) claims_.set(app, facts.claims);
  }
  view_ = std::move(view);
  tags_.clear();
  for (const auto& [app, facts] : view_->facts) {
    // One that is not deployed yet may have another's tag for a moment.
    const auto [holder, is_new] = tags_.emplace(tag_of(salted_name(app, facts.salt)), app);
    if (!is_new && view_->apps.at(holder->second).empty()) holder->second = app;
  }
  if (names_.size() > view_->members.size() + most_former_names) names_.clear();
  for (const auto& [name, member] : view_->members) {
    names_.try_emplace(NodeId{member.incarnation}, name);
  }
}

void NodeDirectory::set_unhealthy_reason(std::string unhealthy_reason) {
  const std::lock_guard lock{mutex_};
  unhealthy_reason_ = std::move(unhealthy_reason);
}

std::set<std::string> NodeDirectory::wanted() {
  const std::lock_guard lock{mutex_};
  std::erase_if(wishes_, [now = uptime()](const auto& wish) { return wish.second.until < now; });
  std::set<std::string> names;
  for (const auto& [app, wish] : wishes_) names.insert(app);
  return names;
}

void NodeDirectory::disappoint(const std::string& app, std::string reason) {
  const std::lock_guard lock{mutex_};
  if (const auto wish = wishes_.find(app); wish != wishes_.end()) {
    wish->second.trouble = std::move(reason);
  }
}

void NodeDirectory::set_stop_reason(const std::string& app, std::string reason) {
  const std::lock_guard lock{mutex_};
  if (reason.empty()) {
    stops_.erase(app);
  } else {
    stops_[app] = {uptime() + stop_time, std::move(reason)};
  }
}

std::string NodeDirectory::stop_reason(const std::string& app) const {
  const std::lock_guard lock{mutex_};
  const auto stop = stops_.find(app);
  return stop != stops_.end() && uptime() < stop->second.until ? stop->second.reason : "";
}

std::shared_ptr<const ClusterView> NodeDirectory::await_view(
    const std::atomic<bool>& is_stopping,
    const std::function<bool(const ClusterView&)>& test) const {
  using namespace std::chrono_literals;
  for (const Duration deadline = uptime() + 5s;; std::this_thread::sleep_for(1ms)) {
    if (auto known = view(); test(*known)) return known;
    if (is_stopping) throw Error{"the node is stopping"};
    if (uptime() >= deadline) throw Error{"etcd has not shown the node's own change in 5s"};
  }
}

std::shared_ptr<const ClusterView> NodeDirectory::view() const {
  const std::lock_guard lock{mutex_};
  return view_;
}

bool NodeDirectory::is_in_touch() const {
  const std::lock_guard lock{mutex_};
  return uptime() < lease_end_;
}

Member NodeDirectory::self() const {
  const std::lock_guard lock{mutex_};
  return self_;
}

std::vector<std::string> NodeDirectory::apps() const {
  const auto known = view();
  std::vector<std::string> names;
  for (const auto& [app, versions] : known->apps) {
    if (!versions.empty() || !known->owners.contains(app)) names.push_back(app);
  }
  return names;
}

std::optional<std::string> NodeDirectory::app_of(RequestId request) const {
  const std::lock_guard lock{mutex_};
  if (const std::string* restored = restored_.app_of(request)) {
    return view_->apps.contains(*restored) ? std::optional{*restored} : std::nullopt;
  }
  const auto found = tags_.find(tag_of(request));
  return found == tags_.end() ? std::nullopt : std::optional{found->second};
}

std::string NodeDirectory::salted_name_of(const std::string& app) const {
  const auto known = view();
  const auto facts = known->facts.find(app);
  return salted_name(app, facts == known->facts.end() ? 0 : facts->second.salt);
}

std::optional<Member> NodeDirectory::coordinator_of(const std::string& app) const {
  const auto known = view();
  const Member* member = coordinator_in(*known, app);
  return member == nullptr ? std::nullopt : std::optional{*member};
}

std::string NodeDirectory::unhealthy_reason() const {
  const std::lock_guard lock{mutex_};
  return unhealthy_reason_;
}

std::string NodeDirectory::name_of(NodeId node) const {
  const std::lock_guard lock{mutex_};
  if (node == NodeId{}) return self_.name;
  const auto found = names_.find(node);
  return found == names_.end() ? "" : found->second;
}

bool NodeDirectory::is_deployed(const std::string& app) const { return view()->apps.contains(app); }

std::optional<std::string> NodeDirectory::app_at(const std::string& host, std::string_view method,
                                                 const PathSegments& path) const {
  const std::lock_guard lock{mutex_};
  const std::string* app = claims_.find(host, method, path);
  return app == nullptr ? std::nullopt : std::optional{*app};
}

std::string NodeDirectory::conflict(const std::string& app, const RouteClaims& claims) const {
  const std::lock_guard lock{mutex_};
  return claims_.conflict(app, claims);
}

bool NodeDirectory::shows(const std::string& app, const RouteClaims& claims) const {
  const auto known = view();
  const auto facts = known->facts.find(app);
  return claims.empty() ||
         (facts != known->facts.end() && std::ranges::includes(facts->second.claims, claims));
}

bool NodeDirectory::would_own(const std::string& app) const {
  const std::lock_guard lock{mutex_};
  const Member* member = coordinator_in(*view_, app);
  return member != nullptr && member->incarnation == self_.incarnation && uptime() < lease_end_;
}

void NodeDirectory::want(const std::string& app) {
  using Kind = Refusal::Kind;
  if (!would_own(app)) {
    throw Refused{Kind::moved, "this node cannot claim the app " + quote(app) + " now"};
  }
  std::unique_lock lock{mutex_};
  const auto [wish, is_new] = wishes_.try_emplace(app);
  wish->second.until = uptime() + wish_time;
  if (!wish->second.trouble.empty()) {
    throw Refused{Kind::unavailable, wishes_.extract(wish).mapped().trouble};
  }
  lock.unlock();
  if (is_new) on_change();
}

std::unique_ptr<DurableStore> NodeDirectory::open_reader(const std::string& app) {
  return stores_.open_reader(app);
}

}  // namespace sakia::impl
