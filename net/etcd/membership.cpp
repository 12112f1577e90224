#include "net/etcd/membership.hpp"

#include "core/clock.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "net/etcd/gateway.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using etcd::Json;

constexpr std::string_view nodes_folder = "nodes/";
constexpr std::string_view owners_folder = "owners/";
constexpr std::string_view followers_folder = "followers/";
constexpr std::string_view apps_folder = "apps/";
constexpr std::string_view secrets_folder = "secrets/";
constexpr Duration etcd_retry_delay = 100ms;
/// How long after its time to live a lease may still be there.
constexpr Duration expiry_delay = 1s;
/// A watch is made anew after so long, in case its connection has died in silence.
constexpr Duration watch_time = 10s;

constexpr std::array<std::pair<const char*, bool Member::*>, 3> role_names{
    {{"gateway", &Member::is_gateway},
     {"coordinator", &Member::is_coordinator},
     {"worker", &Member::is_worker}}};

std::string record_of(const Member& member) {
  Json roles = Json::array();
  for (const auto& [name, has] : role_names) {
    if (member.*has) roles.push_back(name);
  }
  return Json{{"format", 1},
              {"incarnation", member.incarnation},
              {"roles", roles},
              {"addresses", member.addresses},
              {"draining", member.is_draining},
              {"pid", member.pid},
              {"secret_key", member.secret_key},
              {"position", Json::parse(to_json_text(member.position))}}
      .dump();
}

TreePosition position_in(const Json& record) {
  TreePosition position{.speed = record.at("speed"),
                        .latency = std::chrono::microseconds{record.at("latency_us")},
                        .bandwidth = record.at("bandwidth")};
  if (!record.at("parent").is_null()) position.parent = record["parent"];
  if (!record.at("storage").is_null()) position.storage = record["storage"].get<std::uint64_t>();
  return position;
}

std::optional<Member> member_in(const etcd::Entry& entry, const std::string& name) {
  if (!entry.value) return std::nullopt;
  try {
    const Json record = Json::parse(*entry.value);
    if (record.at("format") == 1) {
      Member member{name};
      record.at("incarnation").get_to(member.incarnation);
      record.at("addresses").get_to(member.addresses);
      record.at("draining").get_to(member.is_draining);
      member.pid = record.value("pid", member.pid);
      member.secret_key = record.value("secret_key", "");
      if (record.contains("position")) member.position = position_in(record["position"]);
      const Json& roles = record.at("roles");
      for (const auto& [role, has] : role_names) {
        member.*has = std::find(roles.begin(), roles.end(), role) != roles.end();
      }
      return member;
    }
  } catch (const Json::exception&) {
  }
  log(LogLevel::warn, "ignoring the node " + quote(name) + ": its record has an unknown format");
  return std::nullopt;
}

std::optional<AppOwner> owner_in(const etcd::Entry& entry) {
  if (!entry.value) return std::nullopt;
  try {
    const Json record = Json::parse(*entry.value);
    if (record.at("format") == 1) {
      return AppOwner{record.at("node"), record.at("incarnation"), entry.created};
    }
  } catch (const Json::exception&) {
  }
  return AppOwner{.epoch = entry.created};
}

std::optional<FollowerClaim> follower_in(const etcd::Entry& entry, const std::string& name) {
  const std::optional<AppOwner> holder = owner_in(entry);
  const std::size_t slash = name.rfind('/');
  if (!holder || slash == std::string::npos) return std::nullopt;
  std::uint64_t partition = 0;
  std::from_chars(name.data() + slash + 1, name.data() + name.size(), partition);
  if (partition == 0 || partition_of({partition}) != PartitionId{partition}) return std::nullopt;
  return FollowerClaim{name.substr(0, slash), PartitionId{partition}, holder->node,
                       holder->incarnation};
}

/// An app in another format is listed, with no versions.
std::optional<AppVersions> versions_in(const etcd::Entry& entry) {
  if (!entry.value) return std::nullopt;
  try {
    const Json record = Json::parse(*entry.value);
    if (record.at("format") == 1) return record.at("versions").get<AppVersions>();
  } catch (const Json::exception&) {
  }
  return AppVersions{};
}

std::optional<AppFacts> facts_in(const etcd::Entry& entry) {
  if (!entry.value) return std::nullopt;
  AppFacts facts;
  try {
    const Json record = Json::parse(*entry.value);
    if (record.at("format") != 1) return facts;
    facts.is_broken = record.value("broken", false);
    facts.is_spread = record.value("spread", false);
    facts.salt = record.value("salt", facts.salt);
    facts.repeats_by_method = record.value("repeats_by_method", true);
    for (const Json& claim : record.value("claims", Json::array())) {
      facts.claims.insert({claim.at(0), claim.at(1), claim.at(2)});
    }
  } catch (const Json::exception&) {
  }
  return facts;
}

std::vector<ClusterView::Change> changes_in(const std::vector<etcd::Entry>& entries,
                                            const std::string& root) {
  std::vector<ClusterView::Change> changes;
  for (const etcd::Entry& entry : entries) {
    const std::string path = entry.key.substr(root.size());
    const std::string name = path.substr(path.find('/') + 1);
    if (path.starts_with(nodes_folder)) {
      changes.push_back({entry.changed, name, member_in(entry, name)});
    } else if (path.starts_with(owners_folder)) {
      changes.push_back({entry.changed, name, owner_in(entry)});
    } else if (path.starts_with(followers_folder)) {
      changes.push_back({entry.changed, name, follower_in(entry, name)});
    } else if (path.starts_with(apps_folder)) {
      changes.push_back({entry.changed, name, versions_in(entry)});
      changes.push_back({entry.changed, name, facts_in(entry)});
    } else if (path.starts_with(secrets_folder)) {
      changes.push_back({entry.changed, name, entry.value});
    }
  }
  return changes;
}

ClusterView snapshot(etcd::Client& client, const std::string& root) {
  const etcd::Listing listing = client.list(root);
  return ClusterView::of(listing.revision, changes_in(listing.entries, root));
}

Member checked_member(Member member) {
  const auto check = [](const std::string& text) {
    if (!text.empty() && printable(text) == text) return;
    throw UsageError{"a node's name and addresses must be plain text, and " + quote(text) +
                     " is not"};
  };
  check(member.name);
  for (const auto& [use, address] : member.addresses) {
    check(use);
    check(address);
  }
  return member;
}

}  // namespace

Membership::Membership(MembershipSettings settings, Member self, std::function<void()> on_change)
    : root_{settings.prefix + '/'},
      self_{checked_member(std::move(self))},
      own_key_{root_ + std::string{nodes_folder} + self_.name},
      on_change_{std::move(on_change)},
      client_{std::move(settings.etcd)} {
  join(settings.time_to_live);
  view_ = std::make_shared<ClusterView>(snapshot(client_, root_));
  renewer_ = start_thread([this] { keep_renewing(); });
  try {
    watcher_ = start_thread([this] { keep_watching(); });
  } catch (const Error&) {
    stop_threads();
    throw;
  }
}

Membership::~Membership() { stop_threads(); }

void Membership::stop_threads() {
  {
    const std::lock_guard lock{mutex_};
    is_stopping_ = true;
  }
  stopping_.notify_all();
  client_.stop();
  renewer_.join();
  if (watcher_.joinable()) watcher_.join();
}

ClusterView Membership::look(const MembershipSettings& settings) {
  etcd::Client client{settings.etcd};
  return snapshot(client, settings.prefix + '/');
}

void Membership::set_secret(const MembershipSettings& settings, const std::string& id,
                            const std::optional<std::string>& sealed) {
  etcd::Client{settings.etcd}.set(settings.prefix + '/' + std::string{secrets_folder} + id, sealed);
}

std::shared_ptr<const ClusterView> Membership::view() const {
  const std::lock_guard lock{mutex_};
  return view_;
}

LeaseTerm Membership::lease() const {
  const std::lock_guard lock{mutex_};
  return term_;
}

AppOwner Membership::claim(const std::string& app) {
  if (lease().standing(uptime()) == LeaseTerm::Standing::lost) throw_lost();
  const Json record{{"format", 1}, {"node", self_.name}, {"incarnation", self_.incarnation}};
  const auto entry =
      client_.create(root_ + std::string{owners_folder} + app, record.dump(), lease_);
  if (!entry) throw_lost();
  return owner_in(*entry).value();
}

void Membership::release(const std::string& app, Revision epoch) {
  client_.erase(root_ + std::string{owners_folder} + app, epoch);
}

Revision Membership::claim_partition(const std::string& app, PartitionId partition) {
  const Json record{{"format", 1}, {"node", self_.name}, {"incarnation", self_.incarnation}};
  const auto entry =
      client_.create(root_ + std::string{followers_folder} + FollowerClaim::name_of(app, partition),
                     record.dump(), lease_);
  if (!entry) throw_lost();
  if (entry->lease != lease_) throw Error{"another node has drawn the same partition"};
  return entry->created;
}

void Membership::release_partition(const std::string& app, PartitionId partition) {
  client_.set(root_ + std::string{followers_folder} + FollowerClaim::name_of(app, partition),
              std::nullopt);
}

void Membership::list_app(const std::string& app, Revision epoch, const AppVersions& versions,
                          const AppFacts& facts) {
  Json claims = Json::array();
  for (const auto& [host, path, method] : facts.claims) claims.push_back({host, path, method});
  const Json record{{"format", 1},
                    {"versions", versions},
                    {"claims", claims},
                    {"repeats_by_method", facts.repeats_by_method},
                    {"broken", facts.is_broken},
                    {"salt", facts.salt},
                    {"spread", facts.is_spread}};
  client_.set_if(root_ + std::string{apps_folder} + app, record.dump(),
                 root_ + std::string{owners_folder} + app, epoch);
}

void Membership::unlist_app(const std::string& app, Revision epoch) {
  client_.set_if(root_ + std::string{apps_folder} + app, std::nullopt,
                 root_ + std::string{owners_folder} + app, epoch);
}

void Membership::set_draining(bool is_draining) {
  Member changed = self_;
  changed.is_draining = is_draining;
  const std::string record = record_of(changed);
  // Each write names the revision that it replaces, so a late one cannot undo a later one.
  std::optional<etcd::Entry> entry = client_.get(own_key_);
  do {
    if (!entry || entry->lease != lease_) throw_lost();
    entry = client_.replace(*entry, record);
  } while (!entry || entry->value != record);
}

void Membership::leave() {
  update_term(&LeaseTerm::lose);
  client_.revoke(lease_);
}

void Membership::join(std::chrono::seconds time_to_live) {
  for (std::optional<Duration> deadline;;) {
    const Duration asked_at = uptime();
    const etcd::Grant grant = client_.grant(time_to_live);
    const auto entry = client_.create(own_key_, record_of(self_), grant.lease);
    if (entry && entry->lease == grant.lease) {
      lease_ = grant.lease;
      return term_.renew(asked_at, grant.time_to_live);
    }
    if (!deadline) deadline = uptime() + grant.time_to_live + expiry_delay;
    do {
      if (uptime() < *deadline) {
        std::this_thread::sleep_for(etcd_retry_delay);
      } else if (entry) {
        throw NameTaken{"a live node is already named " + quote(self_.name) +
                        "; stop it, or give this one another name"};
      } else {
        throw EtcdUnavailable{"etcd is so slow that a lease ends before it can be used"};
      }
    } while (client_.get(own_key_));
  }
}

void Membership::keep_renewing() {
  ::pthread_setname_np(::pthread_self(), "lease");
  for (Duration next = lease().next_renewal(); sleep_until(next);) {
    const Duration asked_at = uptime();
    if (lease().standing(asked_at) == LeaseTerm::Standing::lost) return;
    try {
      const std::optional<Duration> granted = client_.renew(lease_, own_key_);
      update_term([&](LeaseTerm& term) { granted ? term.renew(asked_at, *granted) : term.lose(); });
      next = lease().next_renewal();
    } catch (const std::exception& error) {
      if (update_term([](LeaseTerm&) {})) {
        log(LogLevel::warn, std::string{"the node's lease may have ended: "} + error.what());
      }
      next = uptime() + etcd_retry_delay;
    }
  }
}

void Membership::keep_watching() {
  ::pthread_setname_np(::pthread_self(), "members");
  const auto on_events = [this](const std::vector<etcd::Entry>& entries) {
    ClusterView next = *view();
    if (next.apply(changes_in(entries, root_))) publish(std::move(next));
  };
  for (bool can_resume = true; sleep_until(uptime() + (can_resume ? 0s : etcd_retry_delay));) {
    try {
      if (!std::exchange(can_resume, false)) publish(snapshot(client_, root_));
      can_resume = client_.watch(root_, view()->revision, watch_time, on_events);
    } catch (const std::exception& error) {
      log(LogLevel::debug, std::string{"cannot follow the cluster: "} + error.what());
    }
  }
}

void Membership::publish(ClusterView view) {
  // Whoever finds the node gone from the view must find its lease lost.
  const auto listed = view.members.find(self_.name);
  if (listed == view.members.end() || listed->second.incarnation != self_.incarnation) {
    update_term(&LeaseTerm::lose);
  }
  {
    const std::lock_guard lock{mutex_};
    if (*view_ == view) return;
    view_ = std::make_shared<ClusterView>(std::move(view));
  }
  if (on_change_) on_change_();
}

bool Membership::update_term(const std::function<void(LeaseTerm&)>& change) {
  {
    const std::lock_guard lock{mutex_};
    // A doubt that passes with this very change may have been seen by a caller.
    const LeaseTerm::Standing before = term_.standing(uptime());
    change(term_);
    const LeaseTerm::Standing now = term_.standing(uptime());
    if (is_stopping_ || (std::exchange(told_, now) == now && before == now)) return false;
  }
  if (on_change_) on_change_();
  return true;
}

void Membership::throw_lost() {
  update_term(&LeaseTerm::lose);
  throw LeaseLost{"the node " + quote(self_.name) +
                  " has lost its lease in etcd; it must join again"};
}

bool Membership::sleep_until(Duration time) {
  std::unique_lock lock{mutex_};
  const Duration now = uptime();
  return !stopping_.wait_for(lock, std::max(time, now) - now, [this] { return is_stopping_; });
}

}  // namespace sakia::impl
