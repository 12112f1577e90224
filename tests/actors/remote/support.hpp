// What the tests of the ports and of the mesh share.
#pragma once

#include "core/file.hpp"
#include "net/peer/certificates.hpp"
#include "tests/actors/remote/nodes.hpp"

#include <gmock/gmock.h>
#include <poll.h>

#include <atomic>
#include <thread>

namespace sakia::impl::wire {

using namespace std::chrono_literals;
using limits::kib;
using limits::mib;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

inline const Address any_port{"127.0.0.1", 0};

inline bool eventually(const std::function<bool()>& holds) {
  for (const Duration end = uptime() + 20s; uptime() < end; std::this_thread::sleep_for(2ms)) {
    if (holds()) return true;
  }
  return false;
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline void certify(const fs::path& folder, const std::vector<CertifiedNode>& nodes) {
  make_certificates(folder, nodes);
}

/// Nodes "a" and "b" of one CA, and "b" of another, which trusts both.
struct Credentials {
  Credentials() {
    const ScratchFolder ours, theirs;
    certify(ours.path, {{"a"}});
    certify(ours.path, {{"b"}});
    certify(theirs.path, {{"b"}});
    replace_file(theirs.path / "ca.pem",
                 read_file(theirs.path / "ca.pem") + read_file(ours.path / "ca.pem"));
    a = PeerSecurity{tls_files_of(ours.path, "a")};
    b = PeerSecurity{tls_files_of(ours.path, "b")};
    stranger = PeerSecurity{tls_files_of(theirs.path, "b")};
  }

  PeerSecurity a, b, stranger;
};

inline const Credentials& tls() {
  static const Credentials credentials;
  return credentials;
}

/// The network between two nodes.
class Proxy {
 public:
  explicit Proxy(Address target) : target_{std::move(target)} {}
  ~Proxy() {
    ::shutdown(listener_.socket.get(), SHUT_RDWR);
    is_stopping_ = true;
    thread_.join();
  }

  [[nodiscard]] const Address& address() const { return listener_.address; }

  static constexpr std::uint64_t none = UINT64_MAX;
  std::atomic<bool> is_cut{false};
  std::atomic<int> connections{0};
  /// These count the bytes that come back from the target on the first connection.
  std::atomic<std::uint64_t> passed{0};
  std::atomic<std::uint64_t> damage_at{none};
  std::atomic<std::uint64_t> hold_at{none};
  std::atomic<std::uint64_t> break_at{none};

 private:
  void run() {
    std::vector<std::jthread> threads;
    while (Fd caller = accept_from(listener_)) {
      ++connections;
      threads.emplace_back(
          [this, from = std::move(caller), is_first = threads.empty()] { carry(from, is_first); });
    }
  }

  void carry(const Fd& caller, bool is_first) {
    const Fd target = connect_to(target_);
    while (!is_stopping_ && pass(caller, target, false) && pass(target, caller, is_first)) {
      std::array both{pollfd{caller.get(), POLLIN}, pollfd{target.get(), POLLIN}};
      ::poll(both.data(), is_cut || passed == hold_at ? 0 : both.size(), 5);
    }
  }

  bool pass(const Fd& from, const Fd& to, bool counts) {
    std::array<char, 64 * kib> bytes;
    const std::size_t most = std::min<std::uint64_t>(
        bytes.size(), counts ? std::min<std::uint64_t>(hold_at, break_at) - passed : none);
    if (counts && passed == break_at) return false;
    if (is_cut || most == 0) return true;
    const ssize_t size = ::recv(from.get(), bytes.data(), most, MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    if (counts) {
      const std::uint64_t at = damage_at - passed;
      if (at < static_cast<std::uint64_t>(size)) bytes[at] ^= 0x10;
      passed += size;
    }
    return ::send(to.get(), bytes.data(), size, MSG_NOSIGNAL) == size;
  }

  const Address target_;
  const Listener listener_ = Listener::open(any_port);
  std::atomic<bool> is_stopping_{false};
  std::thread thread_{[this] { run(); }};
};

}  // namespace sakia::impl::wire
