#pragma once

#include "actors/apps/rollout.hpp"
#include "actors/coordinator/calls.hpp"
#include "actors/coordinator/recorder.hpp"
#include "actors/requests/idempotency_keys.hpp"
#include "server/cluster/ownership_policy.hpp"
#include "tests/simulation/world.hpp"

#include <deque>

namespace sakia::impl::sim {

/// A machine's server. The real `OwnershipPolicy`, `Rollout` and `IdempotencyKeys` decide, and this
/// carries their work out on the simulated etcd and PostgreSQL.
class Server final : public Recorder, private OwnershipPolicy::Apps {
 public:
  explicit Server(Machine& machine);
  Server(const Server&) = delete;
  ~Server() = default;

  void see(std::shared_ptr<const ClusterView> view);
  /// It takes no app any more, and from `urgent_in` on hands its own over whatever that costs.
  void drain(Duration urgent_in);

  /// Whether it runs the app. It takes calls only while it `is_sure`.
  [[nodiscard]] bool has_app() const { return epoch_ != 0; }
  [[nodiscard]] bool is_sure() const;

  // Calls of clients. One that is refused gets no answer.

  /// An async call, with `request` as its idempotency key.
  void submit(RequestId request, std::function<void()> accepted, const std::string& entry = "take");
  /// A call that is not durable, and so is answered without the disk unless it has written.
  void ask(RequestId request, const std::string& entry, std::function<void(const Outcome&)> done);
  void tell(RequestId request, Event event);
  void approve(RequestId request, std::function<void()> taken);
  /// The watch on a version that `is_faulty` is told that all its requests have failed.
  void deploy(std::shared_ptr<const Plan> plan, std::uint32_t percent = 100,
              bool is_faulty = false);
  void promote(std::uint32_t percent);
  void roll_back();
  void flush();

  void on_ended(std::vector<Ended> ended) override;
  void record(Changes changes, std::function<void()> stored) override;

 private:
  /// A version retires when the last copy of its pin goes.
  using Pin = std::shared_ptr<const std::uint64_t>;
  struct Running {
    std::uint64_t version = 0;
    std::string entry;
  };
  struct Caller {
    Time since;
    std::function<void(const Outcome&)> done;
  };
  /// What it has in memory under one claim.
  struct App {
    Rollout rollout;
    std::uint64_t last_version = 0;
    Duration sure_until = Duration::min();
    bool is_leaving = false;
    std::shared_ptr<CollectionCatalog> catalog{};
    std::map<std::uint64_t, AppHandle> loaded{};
    std::map<std::uint64_t, Pin> pins{};  ///< Of the versions with roles.
    IdempotencyKeys keys{};
    std::map<RequestId, Running> requests{};
    std::map<RequestId, Caller> callers{};        ///< Of requests that are not durable.
    std::deque<std::function<void()>> changes{};  ///< Of its record. The first is under way.
  };

  [[nodiscard]] OwnedAppState state(const std::string& app) const override;
  [[nodiscard]] Duration longest_call(const std::string& app) const override;
  [[nodiscard]] Duration uptime() const { return world_.agenda.now.time_since_epoch(); }
  [[nodiscard]] bool takes_calls() const { return is_sure() && !app_->is_leaving; }

  void step();
  void carry_out(OwnershipPolicy::Take take);
  void carry_out(OwnershipPolicy::Vouch vouch);
  void carry_out(OwnershipPolicy::Confirm confirm);
  void carry_out(const OwnershipPolicy::Publish& publish);
  void carry_out(OwnershipPolicy::SetLeaving set);
  void carry_out(const OwnershipPolicy::Close& close);
  void carry_out(OwnershipPolicy::Release release);
  void open_store(Revision epoch);
  void take_over();
  std::shared_ptr<CollectionCatalog> read_collections();

  /// Runs `job` on the machine after a round trip, unless the claim has ended by then.
  void after_round_trip(std::function<void()> job);
  /// `change` runs at the disk, in order, unless the disk refuses this epoch.
  void write(std::function<void()> change, std::function<void()> stored);

  /// In its turn, stores the record that `propose` gives, if any, and passes it to `stored`.
  void change(std::function<std::optional<StoredApp>()> propose,
              std::function<void(StoredApp)> stored);
  void install(StoredApp record, const std::vector<std::uint64_t>& added = {},
               Streams streams = {});
  Pin pin(std::uint64_t version);
  void retire(std::uint64_t version);
  /// With `failing`, only if that version is still the newest.
  void roll_back(std::optional<std::uint64_t> failing);
  /// Null breaks a rule.
  Pin pick_version();

  void store_call(RequestId request, const std::string& entry, const Pin& version);
  void settle_key(RequestId request, const Answer<StoredKey>& owner);
  void start(std::uint64_t version, CheckpointPtr checkpoint, Time side_effects_from = {});
  void count_end(RequestId request);

  Machine& machine_;
  World& world_;
  OwnershipPolicy policy_;
  std::shared_ptr<const ClusterView> view_;
  std::optional<Duration> urgent_at_;
  Time next_step_ = never;
  Time last_write_;
  Time last_answer_;
  Revision epoch_ = 0;
  std::optional<App> app_;  ///< While `epoch_` is set.
};

}  // namespace sakia::impl::sim
