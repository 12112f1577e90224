#include "server/cluster/cluster_node.hpp"

#include "actors/remote/mesh/mesh.hpp"
#include "buckets/journal/copy/cluster_records.hpp"
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/etcd/membership.hpp"
#include "net/run_on.hpp"
#include "server/cluster/cluster_clock.hpp"
#include "server/cluster/code_supply.hpp"
#include "server/cluster/disk_backlog.hpp"
#include "server/cluster/node_directory.hpp"
#include "server/cluster/ownership_controller.hpp"
#include "server/cluster/tree_placer.hpp"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr Duration join_retry_delay = 200ms;
/// How long a coordinator compiles the apps that it will get, before it joins all the same.
constexpr Duration preparing_time = 1min;
constexpr Duration time_between_code_checks = 2s;

Member member_for(const ClusterSettings& settings, const SecretKey* key) {
  return {.name = settings.node,
          .incarnation = random_origin() | 1,
          .is_gateway = settings.is_gateway,
          .is_coordinator = settings.is_coordinator,
          .is_worker = settings.is_worker,
          .pid = ::getpid(),
          .position = settings.position,
          .secret_key = key != nullptr ? key->id() : ""};
}

/// Refuses a value that one of the nodes which run functions could not decrypt.
void write_cluster_secret(const MembershipSettings& etcd, const std::string& id,
                          const std::optional<std::string>& sealed) try {
  for (const auto& [name, member] : Membership::look(etcd).members) {
    const bool loads_apps = member.is_coordinator || member.is_worker;
    if (!sealed || !loads_apps || member.secret_key == key_id_of(*sealed)) continue;
    throw Refused{Refusal::Kind::conflict,
                  "the node " + quote(name) + " has another key for secrets than this one; give " +
                      "all nodes the same secret_key_file, and start them again"};
  }
  Membership::set_secret(etcd, id, sealed);
} catch (const EtcdUnavailable& error) {
  throw Refused{Refusal::Kind::unavailable, error.what()};
}

ServiceOptions in_cluster(ServiceOptions options, const ClusterSettings& settings, NodeId self,
                          AppStores& stores, const Ownership& ownership,
                          std::shared_ptr<Placer> placer, std::shared_ptr<WriteBacklog> backlog) {
  options.node.cluster = {.self = self,
                          .is_worker = settings.is_worker,
                          .forward_after = settings.forward_after,
                          .ride_size = settings.ride_size,
                          .overflow_size = settings.overflow_size,
                          .open_store = std::bind_front(&AppStores::open_patient_reader, &stores),
                          .new_origin =
                              [&ownership](const std::string& app) {
                                return tagged_origin(ownership.salted_name_of(app));
                              },
                          .placer = std::move(placer),
                          .backlog = std::move(backlog)};
  options.follow_rate = settings.follow_rate;
  options.short_call = settings.short_call;
  options.write_secret =
      std::bind_front(write_cluster_secret, MembershipSettings{settings.etcd, settings.name});
  return options;
}

}  // namespace

class ClusterNode::Impl {
 public:
  Impl(const ClusterSettings& settings, ServiceOptions options, const PeerSecurity& security,
       Address calls, std::function<void()> on_end)
      : etcd_{settings.etcd, settings.name},
        on_end_{std::move(on_end)},
        clock{options.node.clock},
        has_cluster_time_{options.has_cluster_time},
        cluster_clock_{etcd_, settings.node, clock},
        stores_{settings.postgres, settings.name},
        placer_{std::make_shared<TreePlacer>(settings)},
        backlog_{std::make_shared<DiskBacklog>(
            options.node.data_folder.empty() ? default_data_folder() : options.node.data_folder)},
        directory{member_for(settings, options.secret_key.get()), stores_, [this] { wake(); }},
        service{in_cluster(std::move(options), settings, NodeId{directory.self().incarnation},
                           stores_, directory, placer_, backlog_),
                &directory},
        supply_{service, settings.node},
        mesh_{service.node(),
              settings,
              {settings.node, directory.self().incarnation},
              security,
              std::bind_front(&CodeSupply::load, &supply_)} {
    placer_->use_folder(service.data_folder());
    if (!settings.advertise.empty()) calls.host = settings.advertise;
    Member self = directory.self();
    self.addresses = {{"control", to_string(mesh_.control_address())},
                      {"data", to_string(mesh_.data_address())},
                      {"calls", to_string(calls)}};
    directory.set_self(std::move(self));
    thread_ = std::thread{[this] { run(); }};
  }

  ~Impl() {
    stores_.stop_waiting();
    stop();
    backlog_->stop();
  }

  [[nodiscard]] bool has_ended() const {
    if (has_ended_ && failure_) std::rethrow_exception(failure_);
    return has_ended_;
  }

  void drain(Duration deadline) {
    if (!has_joined_) return;
    directory.set_unhealthy_reason("the node is draining");
    urgent_at_ = uptime() + (deadline - uptime()) / 2;
    const bool is_known = announce_drain();
    service.node().take_no_work();
    const auto has_standby = [&] { return is_known && !directory.view()->candidates().empty(); };
    await(deadline, [&] { return holds_nothing_ || !has_standby(); });
    if (!holds_nothing_) service.drain_until(deadline);
    if (!await(deadline, [this] { return has_no_remote_tasks(); })) {
      log(LogLevel::warn, "other nodes' work is still here at the end of the drain time");
    }
    stop();
    try {
      membership_->leave();
    } catch (const Error& error) {
      log(LogLevel::warn, std::string{"its lease must end by itself: "} + error.what());
    }
  }

 private:
  void run() {
    ::pthread_setname_np(::pthread_self(), "cluster");
    try {
      if (!join()) return;
      if (membership_) {
        cluster_clock_.start();
        OwnershipController ownership{service, *membership_, directory, stores_};
        if (!follow(ownership)) return;
        directory.set_unhealthy_reason("the node has lost its lease, and is joining again");
        log(LogLevel::warn, "the node has lost its lease in etcd, and with it its apps");
      }
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    has_ended_ = true;
    on_end_();
  }

  /// Without PostgreSQL a node would be handed apps that it cannot serve.
  void check_stores() {
    const Member self = directory.self();
    const std::string sign = etcd_.prefix + '/' + cluster_records::restored_requests_sign;
    if (!self.is_coordinator && !self.is_worker && !etcd::Client{etcd_.etcd}.get(sign)) return;
    const ClusterView view = Membership::look(etcd_);
    std::vector<std::string> deployed;
    for (const auto& [app, versions] : view.apps) {
      if (!versions.empty()) deployed.push_back(app);
    }
    // A node that has been a member before must not exit over a failover.
    stores_.check(deployed, !has_cluster_time_);
    directory.set_restored_requests(stores_.read_restored());
  }

  /// Returns whether the cluster's time differs from the node's, and so is the next incarnation's.
  bool takes_cluster_time() {
    const auto other = has_cluster_time_ ? std::nullopt : cluster_clock_.correction();
    if (!other) return false;
    log(LogLevel::info, "a system clock has been set, so the node moves its own time by " +
                            format_duration(other->at({}) - clock.at({})) + " to the cluster's");
    clock = *other;
    return true;
  }

  /// Returns false if it is time to stop. With no `membership_` then, the node must start over.
  bool join() {
    std::string last_trouble;
    const auto note = [&](const Error& error) {
      const std::string trouble = std::string{"the node cannot join yet: "} + error.what();
      if (std::exchange(last_trouble, trouble) != trouble) log(LogLevel::warn, trouble);
      directory.set_unhealthy_reason(trouble);
    };
    // After a restart of etcd, the lease of this node's last run may outlast one try.
    for (bool has_met_name = false; pause(last_trouble.empty() ? 0s : join_retry_delay);) {
      try {
        if (takes_cluster_time()) return true;
        check_stores();
        if (directory.self().is_coordinator && !prepare()) return false;
        membership_.emplace(etcd_, directory.self(), [this] { wake(); });
        return true;
      } catch (const NameTaken&) {
        if (std::exchange(has_met_name, true)) throw;
      } catch (const EtcdUnavailable& error) {
        note(error);
      } catch (const Outage& error) {
        note(error);
      }
    }
    return false;
  }

  /// Compiles and tries the apps that others would hand over, while those still serve them.
  bool prepare() {
    ClusterView view = Membership::look(etcd_);
    service.see_secrets(view.secrets);
    if (view.candidates().empty()) return true;
    const Member self = directory.self();
    view.members[self.name] = self;
    supply_.see(view);
    for (const Duration end = uptime() + preparing_time;
         supply_.is_preparing() && uptime() < end;) {
      if (!pause(10ms)) return false;
    }
    if (!supply_.is_preparing()) supply_.try_out(view);
    return true;
  }

  /// Returns true when the lease is lost, and false if it is time to stop.
  bool follow(OwnershipController& ownership) {
    std::shared_ptr<const ClusterView> last;
    Duration next_code_check{};
    for (Duration rest{}; pause(rest);) {
      const auto view = membership_->view();
      const LeaseTerm lease = membership_->lease();
      directory.see(view, lease.valid_until());
      if (lease.standing(uptime()) == LeaseTerm::Standing::lost) return true;
      const bool is_new_view = view != last;
      if (is_new_view) {
        if (!last || last->secrets != view->secrets) service.see_secrets(view->secrets);
        placer_->see(*view);
        mesh_.see(*view);
      }
      last = view;
      if (is_new_view || (uptime() >= next_code_check && supply_.has_work_left())) {
        supply_.see(*view);
        next_code_check = uptime() + time_between_code_checks;
      }
      const Duration urgent_at = urgent_at_;
      const bool is_draining = urgent_at != Duration::max();
      const auto progress = ownership.step(*view, is_new_view, lease,
                                           is_draining ? std::optional{urgent_at} : std::nullopt);
      rest = progress.pause;
      holds_nothing_ = is_draining && progress.is_idle;
      if (has_joined_) continue;
      directory.set_unhealthy_reason({});
      has_joined_ = true;
      log(LogLevel::info,
          "joined the cluster " + quote(etcd_.prefix) + " as " + quote(directory.self().name));
    }
    return false;
  }

  /// Returns whether the others will hear of it.
  bool announce_drain() {
    constexpr int most_tries = 2;
    for (int tries = 1;; ++tries) {
      try {
        membership_->set_draining(true);
        return true;
      } catch (const Error& error) {
        if (tries < most_tries) continue;
        log(LogLevel::warn, std::string{"cannot hand the apps over: "} + error.what());
        return false;
      }
    }
  }

  [[nodiscard]] bool has_no_remote_tasks() {
    const ClusterCounts counts = service.node().cluster_counts();
    const std::uint64_t left =
        counts.guest_requests + counts.guest_invocations + counts.kept_objects + counts.backlog;
    bool has_edge_requests = false;
    run_on(service.node().loop(), [&] { has_edge_requests = service.has_foreign_edge_requests(); });
    return left == 0 && !has_edge_requests;
  }

  /// Returns false at the deadline. What is on its way shows in no count, so it looks several
  /// times.
  bool await(Duration deadline, const std::function<bool()>& is_done) {
    constexpr int enough_looks = 3;
    for (int looks = 0; !has_ended_; std::this_thread::sleep_for(5ms)) {
      looks = is_done() ? looks + 1 : 0;
      if (looks == enough_looks) break;
      if (uptime() >= deadline) return looks > 0;
    }
    return true;
  }

  void wake() {
    const std::lock_guard lock{mutex_};
    has_news_ = true;
    changed_.notify_one();
  }

  /// Ends early if there is news. Returns false if it is time to stop.
  bool pause(Duration time) {
    std::unique_lock lock{mutex_};
    changed_.wait_for(lock, time, [this] { return has_news_ || is_stopping_; });
    has_news_ = false;
    return !is_stopping_;
  }

  void stop() {
    if (const std::lock_guard lock{mutex_}; std::exchange(is_stopping_, true)) return;
    wake();
    thread_.join();
  }

  const MembershipSettings etcd_;
  const std::function<void()> on_end_;

 public:
  Clock clock;  ///< For the next incarnation, once this one has ended.

 private:
  const bool has_cluster_time_;
  ClusterClock cluster_clock_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_news_ = false;
  bool is_stopping_ = false;

  std::atomic<bool> has_joined_{false};
  std::atomic<Duration> urgent_at_{Duration::max()};  ///< Set once it drains.
  std::atomic<bool> holds_nothing_{false};
  std::exception_ptr failure_;
  std::atomic<bool> has_ended_{false};

  AppStores stores_;
  const std::shared_ptr<TreePlacer> placer_;
  const std::shared_ptr<DiskBacklog> backlog_;

 public:
  NodeDirectory directory;
  Service service;

 private:
  CodeSupply supply_;
  Mesh mesh_;
  std::optional<Membership> membership_;  ///< Constant once it has joined.
  std::thread thread_;
};

ClusterNode::ClusterNode(const ClusterSettings& settings, ServiceOptions options,
                         const PeerSecurity& security, const Address& calls,
                         std::function<void()> on_end)
    : impl_{std::make_unique<Impl>(settings, std::move(options), security, calls,
                                   std::move(on_end))} {}

ClusterNode::~ClusterNode() = default;

Service& ClusterNode::service() { return impl_->service; }

const Directory& ClusterNode::directory() const { return impl_->directory; }

bool ClusterNode::has_ended() const { return impl_->has_ended(); }

Clock ClusterNode::clock() const { return impl_->clock; }

void ClusterNode::drain(Duration deadline) { impl_->drain(deadline); }

}  // namespace sakia::impl
