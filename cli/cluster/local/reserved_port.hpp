#pragma once

#include "core/fd.hpp"

#include <string>

namespace sakia::impl {

/// A free port of 127.0.0.1. While this lives the kernel gives it to nobody else, but a server that
/// asks for it with `SO_REUSEADDR` can listen there.
class ReservedPort {
 public:
  ReservedPort();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(number_); }

 private:
  Fd socket_;
  int number_ = 0;
};

}  // namespace sakia::impl
