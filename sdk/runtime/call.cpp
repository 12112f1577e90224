#include "sdk/runtime/call.hpp"

#include "buckets/store/mapped_input.hpp"
#include "buckets/store/object_view.hpp"
#include "core/log.hpp"

#include <exception>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

thread_local bool in_handler = false;

void run_handler(const ResultHandler& handler, const Result& result) {
  const auto complain = [&](const char* cause) {
    log(LogLevel::error, "the handler of request " + result.request_id() + " threw: " + cause);
  };
  Latch::Batch::flush();  // Nobody should sleep through a slow handler.
  const bool was_in_handler = std::exchange(in_handler, true);
  try {
    handler(result);
  } catch (const std::exception& error) {
    complain(error.what());
  } catch (...) {
    complain("something that is no std::exception");
  }
  in_handler = was_in_handler;
}

}  // namespace

Call::~Call() = default;

void Call::report(Outcome outcome, const ResultHandler& handler) {
  run_handler(handler, result_from(std::move(outcome)));
}

Result Call::result_from(Outcome outcome) {
  auto call = std::make_shared<Call>(nullptr);
  call->outcome_ = std::move(outcome);
  return Result{std::move(call)};
}

void Call::refuse_waiting_in_handler() {
  if (!in_handler) return;
  throw UsageError{
      "a result handler waited for a request, which would stop the runtime's thread; "
      "give that request an on_result instead"};
}

void Call::finish(std::shared_ptr<const Call> self, Outcome&& outcome) const {
  outcome_ = std::move(outcome);
  const Result result{std::move(self)};
  if (handler_) run_handler(std::exchange(handler_, nullptr), result);
  ready_.open();
}

bool Call::wait(std::optional<Duration> limit) const {
  if (ready_.is_open()) return true;
  if (!limit || *limit > Duration::zero()) refuse_waiting_in_handler();
  return await(limit);
}

bool Call::await(std::optional<Duration> limit) const {
  return limit && *limit <= Duration::zero() ? ready_.is_open() : ready_.wait(limit);
}

std::string Call::result_id() const { return to_string(outcome_.request); }

std::span<const Object> Call::reply_views() const {
  const std::lock_guard lock{views_mutex_};
  views_.reserve(outcome_.replies.size());
  while (views_.size() < outcome_.replies.size()) {
    const StoredObject& reply = *outcome_.replies[views_.size()];
    sakia_object view = view_of(reply);
    view.bytes = detail::to_abi(stable_bytes(reply.payload(), copies_));
    views_.emplace_back(view);
  }
  return views_;
}

}  // namespace sakia::impl
