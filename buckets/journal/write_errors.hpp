// How a write can end in a store that several nodes reach. Each partition of it has one writer at a
// time.
#pragma once

#include <sakia/error.hpp>

#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// Some claims of the batch have failed, so it has changed nothing. Writing goes on.
class KeysTaken : public Error {
 public:
  /// Each is a key and the value that it was to get.
  using Claims = std::set<std::pair<std::string, std::string>>;

  explicit KeysTaken(Claims failed) : Error{"a key is taken"}, claims{std::move(failed)} {}

  Claims claims;
};

/// A later writer has opened the store, or the partition is closed. The batch has changed nothing,
/// and no later one will.
class Fenced : public Error {
 public:
  using Error::Error;
};

/// The batch is stored or not, and the server could not be asked which. After any other error from
/// `write`, it is not stored.
class OutcomeUnknown : public Error {
 public:
  using Error::Error;
};

/// And it never will be known: 64 writers of the app have been fenced since.
class WriterForgotten : public OutcomeUnknown {
 public:
  using OutcomeUnknown::OutcomeUnknown;
};

/// The store does not hold what this writer was told, as when it has stored a batch that ended in
/// `OutcomeUnknown`. Writes change nothing until the store is opened again.
class OutOfStep : public Error {
 public:
  using Error::Error;
};

/// The server has lost batches that it acknowledged. The store is marked, and no writer can open it
/// until an operator has removed the mark.
class LostWrites : public OutOfStep {
 public:
  using OutOfStep::OutOfStep;
};

}  // namespace sakia::impl
