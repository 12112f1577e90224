// A sandbox's network namespace, and its way out to other machines.
#pragma once

#include "core/fd.hpp"

#include <sys/types.h>

#include <string>
#include <string_view>

namespace sakia::impl {

/// A slirp4netns process, which gives a network namespace an interface and makes its connections
/// from the machine. It makes none to the machine's loopback, except to the resolver there.
class Uplink {
 public:
  /// For the namespaces of the process `init`. Returns once the interface exists. Throws `Error`.
  Uplink(const std::string& program, pid_t init, bool is_root);
  Uplink(const Uplink&) = delete;
  ~Uplink();

  /// Readable once it has ended.
  [[nodiscard]] const Fd& process() const { return process_; }

 private:
  pid_t pid_ = 0;
  Fd process_;
  Fd lifeline_;  ///< It exits when this closes, so also when the supervisor is killed.
};

// These run inside the namespace, and throw `Error`.

void raise_loopback();
/// Gives the uplink's interface its addresses and routes.
void raise_uplink();

/// The machine's resolv.conf, with a resolver on its loopback replaced by the uplink's.
std::string resolv_conf_inside(std::string_view outside);

}  // namespace sakia::impl
