#pragma once

#include "actors/partitions/trigger_feeder.hpp"
#include "actors/requests/child_outbox.hpp"
#include "actors/requests/live_request_table.hpp"
#include "actors/requests/request_events.hpp"
#include "actors/sources/source_records.hpp"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Receives the node's checkpoints and results, writes them to the journal, and answers callers.
class RequestRecorder final : public Recorder {
 public:
  /// Called when an app's newest version fails too often.
  using RollBack = std::function<void(ServedAppPtr app, std::string reason)>;

  RequestRecorder(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
                  ChildCalls& children, ChildOutbox& outbox, RequestEvents& events,
                  SourceRecords& sources, const TriggerFeeder& feeder, RollBack roll_back)
      : context_{context},
        apps_{apps},
        requests_{requests},
        children_{children},
        outbox_{outbox},
        events_{events},
        sources_{sources},
        feeder_{feeder},
        roll_back_{std::move(roll_back)} {}

  void on_ended(std::vector<Ended> ended) override;
  void record(Changes changes, std::function<void()> stored) override;
  void on_sinks(std::uint64_t deployment, std::vector<SinkStatus> sinks) override;
  void start_child(ChildStart start, const ChildCaller& caller) override {
    children_.start(std::move(start), caller);
  }
  void abandon_children(RequestId parent) override { children_.abandon(parent); }
  [[nodiscard]] bool feeds_triggers() const override { return feeder_.feeds(); }
  void feed(const std::string& app, TriggerFeed feed) override {
    if (!has_stopped()) feeder_.feed(app, std::move(feed));
  }
  void on_span(const Span& span);
  void on_start(AppId version, StartPhase phase, Duration took);
  /// So many calls of a function have ended on other nodes, which serve them by themselves.
  void on_distant_ends(std::uint64_t deployment, FunctionIndex entry, std::uint64_t succeeded,
                       std::uint64_t failed);
  /// Counts ends that another shard or node has seen towards the watch on a rollout.
  void judge_distant(const EndKind& kind, const RequestCounts& ends) const;

 private:
  /// An end that the node has reported, and that callers have not heard yet.
  struct Ending {
    LivePtr request;
    Ended ended;
    Time at;
  };

  [[nodiscard]] bool has_stopped() const { return context_.phase == ServicePhase::stopped; }
  [[nodiscard]] std::optional<Ending> begin_end(Ended ended) const;
  /// Adds the request of a cross-request trigger's firing. False if its app has gone.
  bool add_firing(const ServedVersion& version, const std::string& trigger,
                  const Checkpoint& first);
  /// A failed request with late objects outlasts the retention, if its app's `late_quota` has room.
  void keep_if_late(LiveRequest& request, Ended& ended) const;
  /// Adds the write of its end, if it needs one.
  void add_end(JournalEntry& entry, Ending& ending) const;
  void add_checkpoint(JournalEntry& entry, LiveRequest& request, const VersionPtr& version,
                      CheckpointPtr checkpoint, bool has_other_effects) const;
  void write(const ServedAppPtr& app, JournalEntry entry);
  /// Stores the end if need be, and then announces it.
  void conclude(Ending ending);
  void announce(Ending ending, bool is_stored, bool is_retryable);
  void judge(const ServedVersion& version, const Rollout::End& end,
             const FailureAttribution& attribution) const;

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  ChildCalls& children_;
  ChildOutbox& outbox_;
  RequestEvents& events_;
  SourceRecords& sources_;
  const TriggerFeeder& feeder_;
  const RollBack roll_back_;
};

}  // namespace sakia::impl
