#pragma once

#include "buckets/store/store.hpp"

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// How a function has done in all the batches of an engine's sources.
struct FunctionHealth {
  std::uint64_t successes = 0;
  std::uint64_t failures_in_a_row = 0;  ///< On single records.
};

/// Finds the records of one batch on which a function fails. It splits the input that failed, and
/// has the pieces run one at a time, in order. A record that fails by itself is a **suspect**. It
/// is set aside if it fails again once the function has worked on another. While nothing works, the
/// batch is **stalled**: it tries one record at a time, ever more rarely, and gives up none.
class RecordSplitter {
 public:
  static constexpr std::size_t parts = 16;
  /// So many records may fail in a row, and be set aside with no sign that the function works.
  static constexpr std::uint64_t patience = 10;
  static constexpr std::uint32_t quick_probes = 3;
  /// In a bounded read, which does not wait.
  static constexpr std::uint32_t most_probes = 100;
  static constexpr Duration longest_pause = std::chrono::seconds{2};

  enum class Form {
    whole,   ///< It cannot be split.
    inputs,  ///< Each input is a record.
    lines,   ///< Each line of the one input is.
  };
  struct Terms {
    bool is_bounded = false;
    bool has_on_failure = false;  ///< Then that bucket gets a record that fails.
  };
  struct Try {
    std::vector<ObjectPtr> inputs;
    bool has_all_attempts = true;  ///< Otherwise it has one.
    Duration pause{};
  };
  struct Failed {
    std::vector<ObjectPtr> inputs;
    std::string error;
    Form form = Form::whole;
  };

  /// `store` and `health` must outlive it.
  RecordSplitter(AppStore& store, FunctionHealth& health, Terms terms)
      : store_{store}, health_{health}, terms_{terms} {}

  /// These three add a piece. One that runs already goes first, and has all its attempts.
  void add_running(std::vector<ObjectPtr> inputs, Form form);
  void add_waiting(std::vector<ObjectPtr> inputs, Form form);
  void add_failed(std::vector<ObjectPtr> inputs, std::string error);

  /// These two tell how the running piece has ended. The second returns false if that is left to
  /// `on_failure`, and changes nothing if it throws `Error`.
  void on_success() { pieces_.erase(*std::exchange(running_, {})); }
  bool on_failure(const std::string& error);

  /// What is to run now. None if a piece runs, or none is left. Throws `Error` if the store is
  /// full, or a bounded read gives up.
  std::optional<Try> next();

  /// The last error while it is stalled, and otherwise empty.
  [[nodiscard]] std::string stall() const { return probes_ >= quick_probes ? last_error_ : ""; }
  /// The inputs of the pieces that do not run, in order.
  [[nodiscard]] std::vector<std::vector<ObjectPtr>> waiting() const;

  std::vector<Failed> set_aside;  ///< Its owner empties this.

 private:
  enum class Run { all_attempts, one_attempt, probe, last };
  struct Piece {
    /// In bytes for lines, and otherwise in inputs.
    [[nodiscard]] std::size_t size() const;
    /// The start of the first record that does not start before `at`, or else the size.
    [[nodiscard]] std::size_t record_from(std::size_t at) const;
    /// The start of the record that has `at`.
    [[nodiscard]] std::size_t record_at(std::size_t at) const;
    [[nodiscard]] bool is_single() const { return form == Form::whole || record_from(1) >= size(); }
    [[nodiscard]] bool is_suspect() const { return !error.empty(); }

    std::vector<ObjectPtr> inputs;
    Form form = Form::whole;
    std::string error{};
    std::uint64_t successes = 0;  ///< Of the function, when it became a suspect.
    bool had_all_attempts = false;
  };
  using Place = std::list<Piece>::iterator;

  /// Replaces it by its parts between those places, and returns the first.
  Place cut(Place piece, const std::vector<std::size_t>& places);
  [[nodiscard]] Piece part_of(const Piece& piece, std::size_t from, std::size_t to) const;
  void suspect(Piece& piece, std::string error);
  void give_up(Place piece);
  Try probe();
  Try start(Place piece, Run run);

  AppStore& store_;
  FunctionHealth& health_;
  const Terms terms_;
  std::list<Piece> pieces_;
  std::optional<Place> running_;
  Run run_ = Run::all_attempts;
  std::uint32_t probes_ = 0;  ///< That have failed in a row.
  std::string last_error_;
};

}  // namespace sakia::impl
