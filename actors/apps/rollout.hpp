// Which versions of an app take its traffic. No clock, thread or I/O. docs/rollouts.md has the
// rules.
#pragma once

#include "actors/apps/error_watch.hpp"
#include "buckets/journal/stored.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace sakia::impl {

/// How a new version takes traffic.
struct RolloutOptions {
  std::uint32_t percent = 100;  ///< Of new requests. With less than all, it is the candidate.
  /// For how long after it has all of them a rise in errors rolls it back. Zero: never.
  std::optional<Duration> watch;
};

/// An app's record, the roles of its versions, and the watch on the newest. A change has two steps:
/// a `with...` call proposes a record, and once that is stored, `adopt` or `amend` makes it true.
/// Versions go by their numbers, and 0 is none.
class Rollout {
 public:
  /// How a request has ended, unless it was cancelled.
  struct End {
    std::uint64_t version = 0;
    std::string_view entry;
    Time created_at;
    Time ended_at;
    bool has_failed = false;
  };

  /// No version has a role until the first `adopt`.
  explicit Rollout(StoredApp record) : record_{std::move(record)} {}

  [[nodiscard]] const StoredApp& record() const { return record_; }
  /// Null if the record does not list it.
  [[nodiscard]] const StoredVersion* find(std::uint64_t version) const;

  [[nodiscard]] std::uint64_t current() const {
    return is_loaded_ ? record_.versions.back().number : 0;
  }
  /// It takes a share of the traffic.
  [[nodiscard]] std::uint64_t candidate() const {
    return is_loaded_ ? record_.rollout.candidate : 0;
  }
  /// It takes none, and stays loaded for a rollback.
  [[nodiscard]] std::uint64_t previous() const { return is_loaded_ ? record_.rollout.previous : 0; }
  /// The version that the watch is on, and the one that it is compared with.
  [[nodiscard]] std::uint64_t newest() const { return candidate() != 0 ? candidate() : current(); }
  [[nodiscard]] std::uint64_t before_newest() const {
    return candidate() != 0 ? current() : previous();
  }

  /// The version of a new request, by the shares.
  std::uint64_t pick();

  /// The version becomes the candidate. With 100 percent, or if nothing is loaded that could take
  /// the rest, it becomes the current one.
  [[nodiscard]] StoredApp with_version(const StoredVersion& version, RolloutOptions options) const;
  /// Gives the candidate another share. Throws `Refused` if there is none.
  [[nodiscard]] StoredApp with_promotion(const RolloutOptions& options, Time now) const;
  /// Drops the candidate, or else goes back to the previous version. `reason` is empty for a
  /// user's rollback. Throws `Refused` if there is neither.
  [[nodiscard]] StoredApp with_rollback(std::string reason, Time now) const;
  /// For versions that have no role.
  [[nodiscard]] StoredApp without(const std::set<std::uint64_t>& versions) const;
  /// For an app that starts: keeps the versions that are `loaded` or whose work is `waiting` for
  /// them, and gives roles only to the former.
  static void prune(StoredApp& record, const std::set<std::uint64_t>& loaded,
                    const std::set<std::uint64_t>& waiting);

  /// A version with that entry has been loaded.
  void add_entry(std::uint64_t version, std::string_view entry);
  /// Takes the roles of a stored record. Each version that has one must be loaded.
  void adopt(StoredApp record);
  /// Takes a stored record that changes no role.
  void amend(StoredApp record);
  /// No version has a role any more.
  void unload();

  /// Counts a request's end. Says why, if the newest version should be rolled back. The watch then
  /// rests until `adopt` or `reset_watch`.
  std::optional<std::string> count(const End& end, const FailureAttribution& attribution);
  /// Other nodes have reported so many failures of a version that has routes.
  void count_distant_failures(std::uint64_t version, std::uint64_t failures);
  /// Starts or ends the watch, as the record says.
  void reset_watch();
  [[nodiscard]] const std::optional<ErrorWatch>& watch() const { return watch_; }

 private:
  void give_traffic(StoredApp& record, std::uint64_t version, const RolloutOptions& options,
                    Time now) const;
  [[nodiscard]] Tallies tallies_of(std::uint64_t version) const;

  StoredApp record_;
  bool is_loaded_ = false;
  std::map<std::uint64_t, Tallies> tallies_;  ///< By version.
  std::optional<ErrorWatch> watch_;
  std::uint32_t turn_ = 0;  ///< Of `pick`.
};

}  // namespace sakia::impl
