// How a write can end in a store that several nodes reach, and that has one writer at a time.
#pragma once

#include <sakia/error.hpp>

namespace sakia::impl {

/// A later writer has opened the store. The batch has changed nothing, and no later one will.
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

/// And it never will be known: 64 writers have come since.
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
