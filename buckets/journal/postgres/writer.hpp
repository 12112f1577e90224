// What it assumes of PostgreSQL:
// - Statements up to a sync are one transaction, and after an error the others are skipped.
// - A commit that has written waits for the disk and the synchronous standbys. The log is one
//   sequence, so all earlier commits are then as safe. A commit that has only read does not wait.
// - A commit whose wait was cut short is visible all the same, as is one after a restart. So seeing
//   a batch proves nothing, until a commit of our own has followed.
// - A role may end its own sessions, which rolls back what they have not committed.
#pragma once

#include "buckets/journal/postgres/reader.hpp"
#include "buckets/journal/postgres/slowness.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// A store that is open for writing. Each batch is one transaction, which first checks that this is
/// still its partition's writer, and that the store has its last batch.
class Writer final : public Reader {
 public:
  struct Identity {
    std::string cluster;
    std::string app;
    std::uint64_t partition = 0;  ///< 0 is the home's.
    std::uint64_t epoch = 0;      ///< Only the home has one.
  };

  /// As `PostgresDatabase::open_writer` and `open_partition`.
  Writer(std::shared_ptr<ConnectionSource> source, Identity identity);

  void write(const std::function<void(Batch&)>& fill) override;
  bool settle() override;
  /// Also throws `LostWrites`, so that a writer with nothing to write finds that out.
  void scan(Space space, const Range& range, Order order, const Visit& visit) override;

 private:
  struct Standing {
    bool is_writer = false;
    bool is_forgotten = false;
    std::uint64_t latest_epoch = 0;
    std::uint64_t stored = 0;  ///< This writer's last batch that the server has.
  };

  /// Sends the first part of a batch, again and again if need be. Unless it `is_whole`, the
  /// transaction stays open.
  ConnectionSource::Lease begin(std::vector<Query> part, bool is_whole);
  void try_begin(Connection& connection, std::vector<Query>& part, bool is_whole);
  /// For the other parts, which cannot be sent again.
  void go_on(ConnectionSource::Lease& connection, std::vector<Query> part, bool is_last);

  /// Ends this writer's open transaction, and makes sure of what it has stored.
  Standing ask(Connection& connection);
  /// Ends the doubt about the latest batch. Returns whether that is stored.
  bool resolve(const Standing& standing);
  void check_may_write(const Standing& standing) const;
  [[noreturn]] void throw_fenced(std::uint64_t latest_epoch) const;
  [[noreturn]] void throw_lost();
  [[nodiscard]] std::string name() const;

  const Identity identity_;
  const std::uint64_t self_;
  std::uint64_t turn_ = 0;  ///< How many writers of the app had been retired when it opened.
  bool has_lost_writes_ = false;
  std::uint64_t generation_ = 0;  ///< The source's, when the server last had all that it should.

  // Each try of a batch has a serial of its own.
  std::uint64_t serial_ = 0;        ///< The latest.
  std::uint64_t stored_ = 0;        ///< The last that is known to be stored.
  std::uint64_t unknown_ = 0;       ///< The last that ended in `OutcomeUnknown`.
  std::uint64_t found_stored_ = 0;  ///< The last of those that `settle` found.
  bool must_ask_ = false;           ///< The latest did not end in a commit.
  bool is_in_doubt_ = false;        ///< The present call has sent a commit, and got no answer.

  BatchSize size_;  ///< Of the present batch, so far.
  Slowness slowness_;
};

}  // namespace sakia::impl::postgres
