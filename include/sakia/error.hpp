#pragma once

#include <stdexcept>

/// Marks what crosses the border of a shared library.
#define SAKIA_API __attribute__((visibility("default")))

namespace sakia {

/// Base of Sakia's exceptions. Its text says what happened, to what, and what to do.
class SAKIA_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong call or an invalid app. Nothing has run, and trying again will not help.
class SAKIA_API UsageError : public Error {
 public:
  using Error::Error;
};

/// Thrown by a function to fail its invocation with no retry.
class SAKIA_API Fatal : public Error {
 public:
  using Error::Error;
};

}  // namespace sakia
