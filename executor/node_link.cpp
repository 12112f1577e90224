#include "executor/node_link.hpp"

#include "core/clock.hpp"
#include "core/limits.hpp"
#include "executor/packet.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

namespace sakia::impl {

NodeLink::NodeLink(ChannelFds fds)
    : memory_{fds.memory.get(), sizeof(Channel), Mapping::Access::write},
      channel_{*reinterpret_cast<Channel*>(memory_.data())},
      inherited_{fds.memory.get(), sizeof(Channel), Mapping::Access::read},
      doorbell_{std::move(fds.doorbell)},
      socket_{std::move(fds.socket)},
      echo_{checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")} {}

Duration NodeLink::pace_publishing(std::size_t size) {
  constexpr Duration second = std::chrono::seconds{1};
  constexpr std::int64_t bytes_per_second = 16 * limits::mib;
  constexpr std::int64_t least_size = 128;
  const Duration now = uptime();
  published_until_ =
      std::max(published_until_, now) +
      second * std::max(static_cast<std::int64_t>(size), least_size) / bytes_per_second;
  return std::max(published_until_ - now - second, Duration{});
}

bool NodeLink::hand_over() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  node_has_news_ = false;
  if (channel_.node_state.load(std::memory_order_relaxed) == NodeState::awake) return true;
  ring_doorbell();
  return channel_.node_lacks_core.load(std::memory_order_relaxed) == 0;
}

template <class Ready>
bool NodeLink::spin(Ready ready) {
  return node_has_news_ && hand_over() && spinner_.wait(ready);
}

template <class Ready>
bool NodeLink::wait(ExecutorState state, const timespec* limit, Ready ready) {
  if (spin(ready)) return true;
  channel_.executor_state.store(state);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!ready()) sleep_on(channel_, state, limit);
  channel_.executor_state.store(ExecutorState::awake, std::memory_order_relaxed);
  return ready();
}

void NodeLink::ring_doorbell() {
  channel_.node_state.store(NodeState::awake);
  if (::eventfd_write(doorbell_.get(), 1) != 0) throw_errno("cannot reach the node");
}

bool NodeLink::await_work_briefly() {
  static constexpr timespec second{1, 0};
  const auto ready = [this] { return work_.has_data(); };
  if (!ready()) return wait(ExecutorState::waits_to_read, &second, ready);
  carry_on();
  return true;
}

bool NodeLink::has_work_or_polls(bool may_spin) {
  const auto ready = [this] { return work_.has_data(); };
  if (ready()) {
    if (node_has_news_) carry_on();
  } else if (!may_spin || !spin(ready)) {
    if (node_has_news_) hand_over();
    channel_.polls.store(true);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!ready()) return false;
  }
  channel_.polls.store(false, std::memory_order_relaxed);
  return true;
}

void NodeLink::clear_wakes() {
  eventfd_t count = 0;
  if (std::exchange(has_echo_, false)) ::eventfd_read(echo_.get(), &count);
  char ignored = 0;  // Other packets come only to a call that waits for them.
  if (::recv(socket_.get(), &ignored, 1, MSG_DONTWAIT) == 0) ::_exit(0);
}

void NodeLink::publish(std::string_view frame) {
  if (selected_ != announced_) {
    std::string select;
    wire::put(select, wire::FrameSize{sizeof(wire::Record) + sizeof(Ticket)});
    wire::put(select, wire::Record::select);
    wire::put(select, announced_ = selected_);
    write(select);
  }
  write(frame);
}

void NodeLink::write(std::string_view bytes) {
  for (;;) {
    bytes.remove_prefix(records_.write(bytes));
    node_has_news_ = true;
    if (bytes.empty()) return;
    wait(ExecutorState::waits_to_write, nullptr, [this] { return records_.has_room(); });
  }
}

void NodeLink::carry_on() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const NodeState node = channel_.node_state.load(std::memory_order_relaxed);
  if (node == NodeState::asleep || (node == NodeState::napping && records_.half_full())) {
    ring_doorbell();
  }
}

std::optional<wire::Reader> NodeLink::await_answer(Scratch& into) {
  wire::Reader answer{receive(answers_, receive_size(answers_), into)};
  const auto kind = answer.get<wire::Answer>();
  if (kind == wire::Answer::refused) throw Error{std::string{answer.text()}};
  if (kind == wire::Answer::absent) return std::nullopt;
  return answer;
}

Fd NodeLink::receive_file() {
  auto packet = receive_packet(socket_.get());
  for (; packet && packet->kind == Packet::Kind::wake; packet = receive_packet(socket_.get())) {
    has_echo_ = ::eventfd_write(echo_.get(), 1) == 0;
  }
  if (!packet || packet->fds.empty()) throw Error{"cannot open the store: too many open files"};
  return std::move(packet->fds.front());
}

void NodeLink::redirect_output() {
  auto packet = receive_packet(socket_.get());
  if (!packet || packet->fds.size() != 2) throw Error{"cannot open the log: too many open files"};
  output_ = std::make_unique<OutputWatch>(std::move(packet->fds[0]), packet->fds[1]);
}

void NodeLink::await_logging() {
  tell(wire::Record::printed, [](std::string&) {});
  skip(answers_, receive_size(answers_));
  output_->reset();
}

std::size_t NodeLink::receive_invoke(wire::Invoke& invoke) {
  const std::size_t size = receive_size(work_);
  read(work_, {reinterpret_cast<char*>(&invoke), sizeof invoke});
  return size - sizeof invoke;
}

std::size_t NodeLink::receive_size(RingReader& ring) {
  wire::FrameSize size = 0;
  read(ring, {reinterpret_cast<char*>(&size), sizeof size});
  return size;
}

void NodeLink::skip(RingReader& ring, std::size_t size) {
  std::array<char, 4 * limits::kib> skipped;
  while (size > 0) {
    const std::size_t part = std::min(size, skipped.size());
    read(ring, {skipped.data(), part});
    size -= part;
  }
}

std::string_view NodeLink::receive(RingReader& ring, std::size_t size, Scratch& into) {
  const std::size_t start = into.size();
  char* room = nullptr;
  try {
    room = into.extend(size);
  } catch (const Error&) {
    skip(ring, size);  // The next message must start at its start.
    throw;
  }
  read(ring, {room, size});
  return into.from(start);
}

void NodeLink::read(RingReader& ring, std::span<char> into) {
  while (!into.empty()) {
    const std::size_t got = ring.read(into);
    into = into.subspan(got);
    // The node may be waiting for this room.
    if (got > 0)
      node_has_news_ = true;
    else
      wait(ExecutorState::waits_to_read, nullptr, [&] { return ring.has_data(); });
  }
}

}  // namespace sakia::impl
