#include "executor/packet.hpp"

#include "core/limits.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace sakia::impl {
namespace {

constexpr std::size_t most_fds = 3;

struct Head {
  Packet::Kind kind;
  ExecutorId executor;
};

/// The arguments of `sendmsg` and `recvmsg`.
struct SocketMessage {
  SocketMessage(Head& head, const std::string& text)
      : parts{{{&head, sizeof head},
               {const_cast<char*>(text.data()), std::min(text.size(), limits::cause_size)}}} {
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }

  std::array<iovec, 2> parts;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(most_fds * sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

std::pair<Fd, Fd> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {Fd{ends[0]}, Fd{ends[1]}};
}

bool send_packet(int socket, const Packet& packet, std::initializer_list<int> fds) {
  Head head{packet.kind, packet.executor};
  SocketMessage call{head, packet.text};
  const std::size_t size = fds.size() * sizeof(int);
  if (size > 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&call.message);
    *rights = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), fds.begin(), size);
  }
  call.message.msg_controllen = size > 0 ? CMSG_SPACE(size) : 0;
  // The node sends these, and must never wait for a process that has run user code.
  const bool from_node = packet.kind == Packet::Kind::spawn ||
                         packet.kind == Packet::Kind::segment ||
                         packet.kind == Packet::Kind::output || packet.kind == Packet::Kind::wake;
  const int flags = MSG_NOSIGNAL | (from_node ? MSG_DONTWAIT : 0);
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &call.message, flags)) >= 0;
}

std::optional<Packet> receive_packet(int socket) {
  Head head{};
  Packet packet{.text = std::string(limits::cause_size, '\0')};
  SocketMessage call{head, packet.text};
  ssize_t size = -1;
  do {  // A reset comes before the packets that the other end sent ahead of closing.
    size = ::recvmsg(socket, &call.message, MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size < static_cast<ssize_t>(sizeof head)) return std::nullopt;
  packet.kind = head.kind;
  packet.executor = head.executor;
  packet.text.resize(size - sizeof head);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&call.message)) {
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      packet.fds.emplace_back(fd);
    }
  }
  return packet;
}

}  // namespace sakia::impl
