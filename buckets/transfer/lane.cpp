#include "buckets/transfer/lane.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

std::uint64_t cost_in_flight(const ReadFrame& read) {
  return std::max<std::uint64_t>(read.size, data_limits::least_read_cost);
}

}  // namespace

Lane::Lane(Loop& loop, const DataPortOptions& options, const Peer& node, Transfers& transfers,
           std::function<void()> on_closed)
    : socket_{loop,
              *this,
              options.security,
              {PortKind::data, data_port_version, options.self},
              node.address},
      node_{node.id},
      patience_{options.patience},
      transfers_{transfers},
      on_closed_{std::move(on_closed)},
      last_progress_{uptime()} {}

void Lane::add(std::shared_ptr<Transfer> transfer) {
  if (turns_.empty() && asked_.empty()) last_progress_ = uptime();
  turns_.push_back(std::move(transfer));
  socket_.ask_for_turn();
}

Duration Lane::deadline() const {
  return last_progress_ + (turns_.empty() && asked_.empty() ? data_limits::idle_time : patience_);
}

void Lane::take_turn() {
  // From before the look at the socket, or a stall of this node would count against its peer.
  const Duration time = uptime();
  Next next = advance();
  if (next != Next::close && time >= deadline()) {
    next = fail(FetchError::Kind::unreachable, "it sent nothing for " + format_duration(patience_));
  }
  if (next == Next::close) return std::exchange(on_closed_, nullptr)();
  next == Next::go_on ? socket_.ask_for_turn() : socket_.ask_for_turn_by(deadline());
}

Lane::Next Lane::advance() {
  auto kind = FetchError::Kind::unreachable;
  try {
    const std::optional<PeerId>& greeter = socket_.greet();
    if (!greeter) return Next::wait;
    if (greeter->name != node_.name) {
      return fail(kind, "node " + quote(greeter->name) + " is at that address");
    }
    if (*greeter != node_) return fail(FetchError::Kind::gone, "it has restarted");
    ask();
    if (!receive_header()) return Next::wait;
    if (!reply_) {
      kind = FetchError::Kind::damaged;
      if (asked_.empty()) return fail(kind, "a reply came that was not asked for");
      reply_ = parse_reply({header_.data(), header_.size()}, asked_.front().read);
      kind = FetchError::Kind::unreachable;
    }
    if (!receive_body()) return Next::wait;
    finish_reply();
    return Next::go_on;
  } catch (const Error& error) {
    return fail(kind, error.what());
  }
}

void Lane::ask() {
  // Half a window at a time, since each write costs both sides a system call.
  const bool refills = in_flight_ <= data_limits::in_flight / 2;
  while (refills && !turns_.empty() &&
         in_flight_ + data_limits::read_size <= data_limits::in_flight) {
    std::shared_ptr<Transfer> transfer = std::move(turns_.front());
    turns_.pop_front();
    if (transfer->has_ended()) continue;
    const RemoteBytes& source = transfer->source;
    const auto size =
        static_cast<std::uint32_t>(std::min(source.size - transfer->asked, data_limits::read_size));
    const ReadFrame read{source.offer, source.offset + transfer->asked, size};
    transfer->asked += size;
    in_flight_ += cost_in_flight(read);
    unsent_ += encode(read);
    if (transfer->asked < source.size) turns_.push_back(transfer);
    asked_.push_back({std::move(transfer), read});
  }
  while (!unsent_.empty()) {
    const std::size_t size = socket_.write(unsent_);
    if (size == 0) break;
    unsent_.erase(0, size);
  }
}

bool Lane::receive_header() {
  while (header_received_ < header_.size()) {
    const std::size_t size = socket_.read(std::span{header_}.subspan(header_received_));
    if (size == 0) return false;
    header_received_ += size;
    last_progress_ = uptime();
  }
  return true;
}

bool Lane::receive_body() {
  const auto& [transfer, read] = asked_.front();
  std::array<char, 16 * limits::kib> discarded;
  while (body_received_ < reply_->size) {
    const std::size_t left = reply_->size - body_received_;
    const std::size_t size = socket_.read(
        transfer->has_ended() ? std::span{discarded.data(), std::min(left, discarded.size())}
                              : std::span{transfer->place_of(read.offset + body_received_), left});
    if (size == 0) return false;
    body_received_ += size;
    last_progress_ = uptime();
  }
  return true;
}

void Lane::finish_reply() {
  const auto [transfer, read] = std::move(asked_.front());
  const ReplyHeader reply = *std::exchange(reply_, std::nullopt);
  asked_.pop_front();
  in_flight_ -= cost_in_flight(read);
  header_received_ = 0;
  body_received_ = 0;
  if (transfer->has_ended()) return;

  using Kind = FetchError::Kind;
  if (reply != reply_to(read, reply.status, {transfer->place_of(read.offset), reply.size})) {
    transfers_.fail(*transfer, Kind::damaged, "what came does not match its checksum");
  } else if (reply.status == ReplyStatus::gone) {
    transfers_.fail(*transfer, Kind::gone, "it no longer has the object");
  } else if (reply.status == ReplyStatus::out_of_range) {
    transfers_.fail(*transfer, Kind::out_of_range, "the object ends before that range does");
  } else if ((transfer->received += reply.size) == transfer->source.size) {
    transfers_.complete(*transfer);
  }
}

Lane::Next Lane::fail(FetchError::Kind kind, const std::string& reason) {
  for (const Asked& asked : asked_) transfers_.fail(*asked.transfer, kind, reason);
  for (const auto& transfer : turns_) transfers_.fail(*transfer, kind, reason);
  return Next::close;
}

}  // namespace sakia::impl
