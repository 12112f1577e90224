// Messages with descriptors, on an unnamed socket pair.
#pragma once

#include "core/fd.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

struct Packet {
  enum class Kind : std::uint32_t {
    spawn,         ///< To the zygote, with the executor's channel, doorbell and socket.
    loaded,        ///< The zygote has loaded and initialised the code.
    refused,       ///< It could not; `text` says why.
    spawned,       ///< With a pidfd.
    ended,         ///< An executor is gone, or never started; `text` says why.
    zygote_ended,  ///< From the launcher, once all the app's other processes are gone.
    segment,       ///< To an executor, with a segment's file.
    output,        ///< An executor's first, if its output is logged: with a pipe's two ends.
    wake,          ///< To an executor that polls: there is work.
    over_limit,    ///< From the sandbox, before it kills a process; `text` completes "it ...".
    /// Before `loaded`: forks would differ from fresh processes. `text` completes "the
    /// initialiser".
    unforkable,
  };

  Kind kind{};
  ExecutorId executor{};
  std::string text{};     ///< Cut at `limits::cause_size`.
  std::vector<Fd> fds{};  ///< Those received.
};

std::pair<Fd, Fd> make_socket_pair();

/// Returns false if the other end is gone or has no room for it.
bool send_packet(int socket, const Packet& packet, std::initializer_list<int> fds = {});

/// Blocks. Returns none if the other end is gone.
std::optional<Packet> receive_packet(int socket);

}  // namespace sakia::impl
