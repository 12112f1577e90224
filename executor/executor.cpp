#include "executor/executor.hpp"

#include <sakia/object.hpp>
#include "core/clock.hpp"
#include "executor/processes.hpp"
#include "executor/text_calls.hpp"

#include <pthread.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

namespace sakia::impl {

using detail::from_abi;
using detail::to_abi;

template <class Call>
sakia_status Executor::guarded(sakia_host* host, Call call) noexcept {
  Executor& self = of(host);
  const std::lock_guard lock{self.mutex_};
  if (self.refusal_) return SAKIA_FATAL;
  try {
    if constexpr (std::is_void_v<decltype(call(self.attempt_))>) {
      call(self.attempt_);
      return SAKIA_OK;
    } else {
      return call(self.attempt_) ? SAKIA_OK : SAKIA_ABSENT;
    }
  } catch (const std::exception& error) {
    self.refusal_ = error.what();
    return SAKIA_FATAL;
  }
}

Executor::Executor(const Setup& setup, ChannelFds fds)
    : node_{std::move(fds)}, segments_{node_}, attempt_{setup, node_, segments_} {
  if (setup.logs_output) node_.redirect_output();
  node_.tell(wire::Record::ready, [](std::string&) {});
}

void Executor::await_work() {
  if (node_.await_work_briefly()) return;
  segments_.unmap_inputs();
  attempt_.buffers().staging().trim();
}

bool Executor::has_work() {
  if (node_.has_work_or_polls()) return true;
  segments_.unmap_inputs();
  return false;
}

bool Executor::receive() {
  if (segments_.is_crowded()) segments_.unmap_inputs();
  if (!attempt_.receive()) return false;
  started_ = uptime();
  return true;
}

std::optional<sakia_attempt> Executor::begin() {
  refusal_.reset();
  cause_.clear();
  has_restored_ |= process_.restore();  // A thread may have changed it meanwhile.
  if (guarded(host(), [](Attempt& attempt) { attempt.prepare(); }) != SAKIA_OK) return {};
  const auto& inputs = attempt_.inputs();
  return sakia_attempt{&calls, host(), inputs.data(), inputs.size(), attempt_.number()};
}

bool Executor::end(sakia_status status) {
  has_restored_ |= process_.restore();
  if (::__fpending(stdout) > 0) std::fflush(stdout);
  node_.settle_output();
  const Duration now = uptime();
  const Duration started = std::exchange(started_, now);
  segments_.shed_file_pages(now);

  bool continues = false;
  if (status == SAKIA_OK) {
    status = guarded(host(), [&](Attempt& attempt) { continues = attempt.commit(started, now); });
  }
  if (status != SAKIA_OK) {
    // The function's own account may say more, such as where it was.
    if (refusal_ && cause_.find(*refusal_) == std::string::npos) cause_ = *refusal_;
    const std::lock_guard lock{mutex_};
    attempt_.fail(started, now, cause_, refusal_ || status == SAKIA_FATAL);
  }
  return continues;
}

void Executor::retire(sakia_status status) {
  attempt_.retire();
  segments_.blank();  // Threads may use the views until the process is gone.
  end(status);
  node_.carry_on();
  for (;;) ::pause();
}

void Executor::allow_forks() {
  static Executor* self = nullptr;
  self = this;
  const auto prepare = [] {
    if (is_forked_child()) return;  // Its own children inherit all that it has.
    self->mutex_.lock();
    self->has_forked_ = true;
    self->attempt_.buffers().before_fork();
  };
  const auto in_parent = [] {
    if (is_forked_child()) return;
    self->attempt_.buffers().after_fork();
    self->mutex_.unlock();
  };
  const auto in_child = [] {
    std::construct_at(&self->mutex_);
    self->refusal_ =
        "a forked child cannot make this call; it can read inputs and fill buffers that exist, and "
        "must leave the rest to the function";
  };
  ::pthread_atfork(prepare, in_parent, in_child);
}

void Executor::end_child(sakia_status status) const {
  if (status == SAKIA_OK) end_forked_child({});
  end_forked_child(cause_.empty() ? "it gave no cause" : cause_);
}

sakia_status Executor::send(sakia_host* host, sakia_bytes bucket, const sakia_object* object,
                            int persist, std::int64_t delay) {
  return guarded(host, [&](Attempt& attempt) {
    attempt.send(from_abi(bucket), *object, persist != 0, Duration{delay});
  });
}

template <auto Find>
sakia_status Executor::look_up(sakia_host* host, sakia_bytes bucket, sakia_bytes key,
                               sakia_object* found) {
  return guarded(host, [&](Attempt& attempt) {
    const auto object = (attempt.*Find)(from_abi(bucket), from_abi(key));
    if (object) *found = *object;
    return object.has_value();
  });
}

std::string_view Executor::text(sakia_text which) {
  const std::lock_guard lock{mutex_};
  if (which == SAKIA_REQUEST_ID) return attempt_.request_id();
  if (which == SAKIA_INVOCATION_ID) return attempt_.invocation_id();
  if (which == SAKIA_FUNCTION_NAME) return attempt_.function_name();
  if (which == SAKIA_CONSTANTS) return attempt_.constants();
  return refusal_ ? std::string_view{*refusal_} : "";
}

const sakia_calls Executor::calls{
    .size = sizeof(sakia_calls),
    .create =
        [](sakia_host* host, size_t size, sakia_object* buffer) {
          return guarded(host, [&](Attempt& attempt) { *buffer = attempt.create(size); });
        },
    .discard =
        [](sakia_host* host, uint64_t handle) {
          guarded(host, [&](Attempt& attempt) { attempt.discard(handle); });
        },
    .send = [](sakia_host* host, sakia_bytes bucket, const sakia_object* object,
               int persist) { return send(host, bucket, object, persist, 0); },
    .reply =
        [](sakia_host* host, const sakia_object* object) {
          return guarded(host, [&](Attempt& attempt) { attempt.reply(*object); });
        },
    .expect =
        [](sakia_host* host, sakia_bytes bucket, size_t count, const sakia_bytes* keys,
           const sakia_bytes* group) {
          return guarded(host, [&](Attempt& attempt) {
            attempt.expect(from_abi(bucket), count, keys, group);
          });
        },
    .get = look_up<&Attempt::get>,
    .load = look_up<&Attempt::load>,
    .param =
        [](sakia_host* host, sakia_bytes name, sakia_bytes* found) {
          const auto value = of(host).attempt_.param(from_abi(name));
          if (value) *found = to_abi(*value);
          return value ? SAKIA_OK : SAKIA_ABSENT;
        },
    .text = [](sakia_host* host, sakia_text which) { return to_abi(of(host).text(which)); },
    .cancelled = [](sakia_host* host) { return static_cast<int>(of(host).attempt_.cancelled()); },
    .explain = [](sakia_host* host, sakia_bytes cause) { of(host).cause_ = from_abi(cause); },
    .send_later = send,
    .collection_get = look_up<&Attempt::read>,
    .collection_put =
        [](sakia_host* host, sakia_bytes collection, sakia_bytes key, const sakia_object* value) {
          return guarded(host, [&](Attempt& attempt) {
            attempt.write(from_abi(collection), from_abi(key), value);
          });
        },
    .read_text =
        [](sakia_host* host, const sakia_object* file, int passes_binary, sakia_object* list) {
          return guarded(host, [&](Attempt& attempt) {
            *list = read_text(attempt, *file, passes_binary != 0);
          });
        },
    .call =
        [](sakia_host* host, const sakia_child* child, const sakia_object* input) {
          return guarded(host, [&](Attempt& attempt) { attempt.call(*child, *input); });
        },
    .publish =
        [](sakia_host* host, const sakia_object* object) {
          return guarded(host, [&](Attempt& attempt) { attempt.publish(*object); });
        },
};

namespace {

/// Returns false if the node has taken the work back.
bool take_work(Executor& executor, const Code& code) {
  bool has_work = false;
  code.while_idle([&] {
    try {
      executor.await_work();
      has_work = executor.receive();
    } catch (const std::exception& error) {
      abandon_executor(error);
    }
  });
  return has_work;
}

}  // namespace

void run_executor(const Setup& setup, const Code& code, ChannelFds fds) {
  try {
    Executor executor{setup, std::move(fds)};
    executor.allow_forks();
    for (;;) {
      for (bool goes_on = take_work(executor, code); goes_on;) {
        const auto attempt = executor.begin();
        const sakia_status status = attempt ? code.run(executor.function(), *attempt) : SAKIA_FATAL;
        if (is_forked_child()) executor.end_child(status);
        // Only then can the initialiser have left a file open, which a kill would not flush.
        if (!setup.forks_executors) std::fflush(nullptr);
        if (code.has_kept_views() || executor.shares_buffers()) executor.retire(status);
        goes_on = executor.end(status);
      }
    }
  } catch (const std::exception& error) {
    abandon_executor(error);
  }
}

void abandon_executor(const std::exception& error) {
  std::fprintf(stderr, "sakia: an executor cannot go on: %s\n", error.what());
  ::_exit(1);
}

}  // namespace sakia::impl
