#pragma once

#include "core/fd.hpp"
#include "net/loop.hpp"

#include <functional>
#include <string>

namespace sakia::impl {

/// Takes the connections of a listening socket. Only the loop's thread may use it.
class Acceptor final : private Loop::Member {
 public:
  struct Calls {
    /// While it is false, connections wait in the kernel's queue.
    std::function<bool()> has_room;
    /// If it throws `Error`, that is logged, and accepting pauses.
    std::function<void(Fd socket)> take;
  };

  /// `log_prefix` names the port in warnings. Throws `Error`.
  Acceptor(Loop& loop, Fd listener, std::string log_prefix, Calls calls);
  Acceptor(const Acceptor&) = delete;
  ~Acceptor();

 private:
  void on_readable() override;
  void on_alarm() override;
  void pause();

  Loop& loop_;
  const Fd listener_;
  const std::string log_prefix_;
  const Calls calls_;
  bool has_warned_ = false;
};

}  // namespace sakia::impl
