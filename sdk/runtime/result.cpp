#include <sakia/result.hpp>

#include "buckets/store/mapped_input.hpp"
#include "buckets/store/object.hpp"
#include "core/limits.hpp"
#include "sdk/runtime/call.hpp"

#include <vector>

namespace sakia {
namespace {

/// Smaller replies are gathered, so that each does not cost a system call.
constexpr std::size_t small_reply = 4 * impl::limits::kib;
constexpr std::size_t gathered_size = 64 * impl::limits::kib;

const std::vector<impl::ObjectPtr>& replies_of(const Result& result, const impl::Call& call) {
  if (!result.ok()) throw RequestError{result.state(), result.error()};
  return call.outcome().replies;
}

}  // namespace

Result::State Result::state() const {
  switch (call_->outcome().state) {
    case impl::Outcome::State::succeeded:
      return State::succeeded;
    case impl::Outcome::State::timed_out:
      return State::timed_out;
    case impl::Outcome::State::cancelled:
      return State::cancelled;
    case impl::Outcome::State::failed:
      break;
  }
  return State::failed;
}

std::string Result::error() const { return call_->outcome().error; }

std::string Result::request_id() const { return call_->result_id(); }

std::optional<std::uint64_t> Result::firing() const { return call_->outcome().firing; }

std::span<const Object> Result::replies() const& {
  if (replies_of(*this, *call_).empty()) return {};
  return call_->reply_views();
}

std::string Result::text() const {
  const auto& replies = replies_of(*this, *call_);
  std::size_t size = 0;
  for (const auto& reply : replies) size += reply->payload().size();
  std::string joined;
  joined.reserve(size);
  for (const auto& reply : replies) {
    std::list<std::string> copy;
    joined += impl::stable_bytes(reply->payload(), copy);
  }
  return joined;
}

std::string_view Result::only_reply() const {
  const auto& replies = replies_of(*this, *call_);
  if (replies.size() != 1) {
    throw Error{"as<T>() needs one reply, but the request gave " + std::to_string(replies.size()) +
                "; read them with replies()"};
  }
  const impl::Payload& payload = replies.front()->payload();
  return impl::mapped_input_of(payload) == nullptr ? payload.bytes()
                                                   : call_->reply_views()[0].text();
}

void Result::write_to(int fd) const {
  std::string gathered;
  const auto flush = [&] {
    if (!gathered.empty()) impl::Payload{gathered}.write_to(fd);
    gathered.clear();
  };
  for (const auto& reply : replies_of(*this, *call_)) {
    const impl::Payload& payload = reply->payload();
    if (payload.size() < small_reply) {
      std::list<std::string> copy;
      gathered += impl::stable_bytes(payload, copy);
      if (gathered.size() >= gathered_size) flush();
    } else {
      flush();
      payload.write_to(fd);
    }
  }
  flush();
}

Result Future::get() const {
  Result result = wait();
  if (!result.ok()) throw RequestError{result.state(), result.error()};
  return result;
}

Result Future::wait() const {
  static_cast<void>(call_->wait(std::nullopt));
  return impl::Call::result_of(call_);
}

bool Future::wait_for(Duration duration) const { return call_->wait(duration); }

void Future::cancel() const { call_->cancel(); }

std::string Future::request_id() const { return call_->request_id(); }

}  // namespace sakia
