// What the tests and the benchmark of the cluster's ports share.
#pragma once

#include <sakia/error.hpp>
#include "actors/remote/mesh/peer_actor.hpp"
#include "buckets/store/store.hpp"
#include "buckets/transfer/data_fetcher.hpp"
#include "net/inbox.hpp"
#include "net/loop.hpp"
#include "net/run_on.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>

namespace sakia::impl::wire {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "sakia-wire-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot make a folder");
    path = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

/// A forked process that serves on loopback until it is killed. Make it before any thread.
class OtherProcess {
 public:
  /// Tells the parent the port. The child then sleeps in this call.
  using Serve = std::function<void(const Address&)>;

  explicit OtherProcess(const std::function<void(const Serve&)>& run) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
    const Fd from_child{ends[0]};
    Fd to_parent{ends[1]};
    pid_ = ::fork();
    if (pid_ < 0) throw_errno("cannot fork");
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      try {
        run([&](const Address& at) {
          if (::write(to_parent.get(), &at.port, sizeof at.port) < 0) return;
          while (true) ::pause();
        });
      } catch (const std::exception& error) {
        std::fprintf(stderr, "the other process failed: %s\n", error.what());
      }
      ::_exit(1);
    }
    to_parent = Fd{};
    if (::read(from_child.get(), &address.port, sizeof address.port) <= 0) {
      kill();
      throw Error{"the other process did not start"};
    }
  }
  OtherProcess(const OtherProcess&) = delete;
  ~OtherProcess() { kill(); }

  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  }
  void freeze() const {
    ::kill(pid_, SIGSTOP);
    ::waitpid(pid_, nullptr, WUNTRACED);
  }
  void thaw() const { ::kill(pid_, SIGCONT); }

  Address address{"127.0.0.1"};

 private:
  pid_t pid_ = 0;
};

/// For tests in which any message will do.
inline PeerMessage message_with(std::string text) { return {message::GaveUp{{}, std::move(text)}}; }
inline std::string& text_in(PeerMessage& sent) {
  return std::get<message::GaveUp>(sent.body).error;
}

inline void send_message(const PeerActor& to, PeerMessage message) {
  std::vector<PeerMessage> one;
  one.push_back(std::move(message));
  send_messages(to, std::move(one));
}

/// Answers each message with itself.
class Echo final : PeerHandler {
 public:
  static void serve(LinkOptions options, const PeerId& caller, const OtherProcess::Serve& serve) {
    Loop loop{std::nullopt};
    Echo echo;
    run_on(loop, [&] {
      echo.link_.emplace(loop, std::move(options), static_cast<LinkHandler&>(echo));
      echo.link_->want(std::array{Peer{caller, echo.link_->address()}});
    });
    serve(echo.link_->address());
  }

 private:
  void on_up(const PeerId&, PeerActor remote) override { caller_ = std::move(remote); }
  void on_down(const PeerId&, const std::string&) override {}
  void on_message(const PeerId&, PeerMessage message) override {
    send_message(caller_, std::move(message));
  }

  std::optional<Link> link_;
  PeerActor caller_;
};

/// A socket that blocks.
inline Fd connect_to(const Address& address) {
  const NumericAddress to{address};
  Fd socket = checked_fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to.storage), to.size) != 0) {
    throw_errno("cannot connect");
  }
  return socket;
}

/// Waits for a caller, and gives a socket that blocks.
inline Fd accept_from(const Listener& listener) {
  ::fcntl(listener.socket.get(), F_SETFL, 0);
  return Fd{::accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC)};
}

/// In which no two stretches are the same.
inline std::string patterned(std::size_t size) {
  std::string bytes(round_up(size, 8), '\0');
  auto* words = reinterpret_cast<std::uint64_t*>(bytes.data());
  for (std::size_t i = 0, count = bytes.size() / 8; i < count; ++i) {
    words[i] = (i + 1) * 0x9e3779b97f4a7c15;
  }
  bytes.resize(size);
  return bytes;
}

inline std::shared_ptr<AppStore> make_store(std::uint64_t size, std::uint64_t spill_quota = 0) {
  return std::make_shared<AppStore>(
      StoreBudget{size, spill_quota, std::filesystem::temp_directory_path()});
}

}  // namespace sakia::impl::wire
