#pragma once

#include "actors/attempts.hpp"
#include "actors/executor/commit_reader.hpp"
#include "buckets/store/mapping.hpp"
#include "buckets/store/store.hpp"
#include "core/plan.hpp"
#include "executor/node_link.hpp"
#include "executor/output_reader.hpp"
#include "executor/setup.hpp"

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

/// The node's end of one executor's channel. It never blocks. It keeps alive all that the executor
/// may still read or write, so destroy it only once the process is gone.
class ExecutorLink {
 public:
  /// A look-up that the executor waits for.
  struct Get {
    RequestId request;
    BucketIndex bucket = 0;
    std::string key;
  };
  struct Load {
    std::string bucket;
    std::string key;
  };
  using Question = std::variant<Get, Load>;

  /// Hears of each attempt's end, with uptimes. `error` is empty if it returned.
  using Observer = std::function<void(const Invocation&, std::uint32_t attempt, Duration started,
                                      Duration ended, std::string_view error)>;

  /// Hears of each `Context::publish` of an attempt that still matters.
  using Listener =
      std::function<void(const Invocation&, std::uint32_t attempt, std::string_view bytes)>;

  /// `observer` and `listener` may be empty. Throws `Error`.
  ExecutorLink(AppStore& store, const Setup& setup, Observer observer, Listener listener = {});

  /// The descriptors for the executor. The link keeps what it needs of them. Throws `Error`.
  ChannelFds take_executor_fds();
  [[nodiscard]] int doorbell() const { return doorbell_.get(); }

  /// An executor that sleeps is woken by the next `poll`. It may then take the node's core, so the
  /// others should have their work by then.
  void assign(std::vector<Assignment> assignments);
  /// Takes back what the executor has not begun.
  void recall();
  void cancel(Ticket ticket);
  /// Cancels an attempt that is suspended or waits for a look-up. It then fails with `cause`
  /// however it ends.
  void time_out(Ticket ticket, std::string cause);
  void preempt(Ticket ticket) { channel_.preempted = ticket; }
  /// Reports that the executor is about to be killed, and recalls.
  void stop();
  /// Reports that it must get no more work, and recalls.
  void drain();

  /// Whose `question` it is.
  [[nodiscard]] InvocationKey asker() const { return current().key(); }
  /// 0 unless the executor waits for an `answer`.
  [[nodiscard]] Ticket asking_ticket() const { return asking_; }
  /// Whether that attempt has been asked to stop, and its wait holds up a shared executor.
  [[nodiscard]] bool must_refuse() const {
    return asking_ != 0 && !suspended_.empty() && cancelled_.contains(asking_);
  }

  /// Grows whenever an attempt is handed out or ends.
  [[nodiscard]] std::uint64_t progress() const { return last_ticket_ + ended_attempts_; }
  /// How many attempts may be using the executor's CPU time.
  [[nodiscard]] std::size_t begun_count() const {
    return suspended_.size() + (running_.empty() ? 0 : 1);
  }
  [[nodiscard]] bool is_ready() const { return is_ready_; }
  /// Whether the executor is starting or has work, and so may write.
  [[nodiscard]] bool is_busy() const {
    return !fault_ && (!is_ready_ || owes_wake_ || begun_count() > 0 || !work_.bytes.empty());
  }
  [[nodiscard]] bool has_news();
  /// Reads its records, and writes what had no room.
  void poll();
  /// Answers the last question: with an object, null for none, or an error.
  void answer(ObjectPtr found, std::string_view error);

  /// Null unless what the executor prints is logged.
  [[nodiscard]] const OutputReader* output() const { return output_.get(); }
  /// Polls, and logs what it has printed as far as the pace allows.
  void relay_output();

  /// Asks for the doorbell. Returns true if the node must look again within a millisecond.
  bool before_sleep(bool lacks_core);
  void after_sleep() { channel_.node_state.store(NodeState::awake, std::memory_order_relaxed); }

  /// Set once the executor has broken the channel's rules. Nothing more is read, and it must die.
  [[nodiscard]] const std::optional<std::string>& fault() const { return fault_; }
  /// Gives the channel up, as if the executor had broken its rules.
  void set_fault(std::string cause) {
    if (!fault_) fault_ = std::move(cause);
  }
  /// Once the process is gone: reads the commits that it left. Returns `cause`, or a better
  /// explanation of its end.
  std::string finish(const std::string& cause);
  /// After `finish`: tells the observer of the attempts that had begun.
  void observe_unfinished(const ExecutorExit& exit, const Plan& plan);

  // Its owner empties these.
  std::vector<Report> reports;
  std::optional<Question> question;

 private:
  /// What waits for room in a ring.
  struct Outgoing {
    template <std::size_t Size>
    explicit Outgoing(Ring<Size>& to) : ring{to} {}

    /// Adds a frame, whose body `fill` appends to a string.
    template <class Fill>
    void add(Fill fill);
    bool flush();

    RingWriter ring;
    std::string bytes;
    std::size_t sent = 0;
  };

  /// What an attempt has gathered, from the start of its first hop.
  struct Progress {
    std::vector<ObjectPtr> looked_up;
    CommitReader::Leases leases;
    Duration took{};                       ///< By its hops that have ended.
    std::optional<std::string> timeout{};  ///< Its cause.
  };
  struct Suspended {
    Assignment assignment;
    Progress progress;
    Duration started{};
  };

  /// Does `step`, writes what waits, and notes any fault.
  template <class Step>
  void poll_with(Step step);
  void read_records();
  void on_record(wire::Reader record);
  void on_ready(wire::Reader record);
  /// Returns false for a record that is about an attempt.
  bool on_notice(wire::Record kind, wire::Reader& record);
  void on_suspended(Duration took);
  void on_commit(wire::Reader record);
  void on_hop(const wire::Ending& ending, wire::Reader rest);
  void on_failure(wire::Reader record);
  void on_lease(wire::LeaseRequest wanted);
  void on_segment(SegmentId id);
  void on_printed();
  void on_publish(std::string_view bytes);
  void log_output();
  /// For a line with no tag, and for one with that ticket.
  [[nodiscard]] LogContext log_context() const;
  [[nodiscard]] LogContext log_context(Ticket ticket) const;
  void ask_to_stop(Ticket suspended);
  void write_work();
  void refuse(std::string_view reason);
  // These four are of the attempt that the records are about.
  [[nodiscard]] const Invocation& current() const;
  Assignment& assignment() {
    return selected_ != nullptr ? selected_->assignment : running_.front();
  }
  Progress& gathered() { return selected_ != nullptr ? selected_->progress : first_progress_; }
  CommitReader::Scope scope();
  /// None for the running attempt.
  [[nodiscard]] std::optional<Ticket> selected_ticket() const {
    return selected_ != nullptr ? std::optional{selected_->assignment.ticket} : std::nullopt;
  }
  void fail(const wire::Ending& ending, std::string_view cause, bool is_fatal);
  void end_attempt(const wire::Ending& ending, std::string_view error);
  void end_assignment(const wire::Ending& ending, Report report);
  /// Reports the hops that have been read since the last report.
  void report_hops();

  Fd memory_file_;
  Mapping memory_;
  Channel& channel_;
  Fd doorbell_;
  std::pair<Fd, Fd> sockets_;  ///< Ours, and the executor's until it is taken.
  Outgoing work_{channel_.work};
  Outgoing answers_{channel_.answers};
  RingReader records_{channel_.records};
  std::string unread_;  ///< A private copy, which the executor cannot change while it is checked.

  const Setup& setup_;
  /// An executor that has printed waits at the attempt's end until that is logged. So bytes that
  /// are read before its records are those of the attempt that is running after them.
  std::unique_ptr<OutputReader> output_;
  bool awaits_logging_ = false;

  CommitReader commits_;
  Observer observer_;
  Listener listener_;
  std::deque<Assignment> running_;  ///< The first has begun, or will.
  Ticket last_ticket_ = 0;
  Ticket asking_ = 0;
  Progress first_progress_;
  std::optional<Invocation> hopped_;  ///< The first, after hops that are not yet reported.
  std::map<Ticket, Suspended> suspended_;
  Suspended* selected_ = nullptr;
  std::set<Ticket> cancelled_;      ///< Of those that have begun.
  std::vector<Suspended> retired_;  ///< Their functions may still read what they were given.
  Duration last_ended_{};
  std::uint64_t ended_attempts_ = 0;
  bool owes_wake_ = false;
  bool is_ready_ = false;
  bool has_hopped_lately_ = false;
  std::optional<std::string> fault_;
};

}  // namespace sakia::impl
