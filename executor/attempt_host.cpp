#include "executor/attempt_host.hpp"

#include <sakia/object.hpp>
#include "executor/processes.hpp"
#include "executor/text_calls.hpp"

#include <thread>
#include <type_traits>

namespace sakia::impl {

using detail::from_abi;
using detail::to_abi;

template <class Call>
sakia_status AttemptHost::make(Call call) noexcept {
  if (refusal_) return SAKIA_FATAL;
  attempt_.select();
  try {
    if constexpr (std::is_void_v<decltype(call(attempt_))>) {
      call(attempt_);
      return SAKIA_OK;
    } else {
      return call(attempt_) ? SAKIA_OK : SAKIA_ABSENT;
    }
  } catch (const std::exception& error) {
    refusal_ = error.what();
    return SAKIA_FATAL;
  }
}

template <class Call>
sakia_status AttemptHost::guarded(sakia_host* host, Call call) noexcept {
  AttemptHost& self = of(host);
  const std::lock_guard lock{self.mutex_};
  return self.make(call);
}

const sakia_attempt* AttemptHost::begin() {
  refusal_.reset();
  cause_.clear();
  if (make([](Attempt& attempt) { attempt.prepare(); }) != SAKIA_OK) return nullptr;
  const auto& inputs = attempt_.inputs();
  given_ = {&calls, reinterpret_cast<sakia_host*>(this), inputs.data(), inputs.size(),
            attempt_.number()};
  return &given_;
}

bool AttemptHost::end(sakia_status status, const wire::Ending& times) {
  bool continues = false;
  if (status == SAKIA_OK)
    status = make([&](Attempt& attempt) { continues = attempt.commit(times); });
  if (status != SAKIA_OK) {
    // The function's own account may say more, such as where it was.
    if (refusal_ && cause_.find(*refusal_) == std::string::npos) cause_ = *refusal_;
    attempt_.fail(times, cause_, refusal_ || status == SAKIA_FATAL);
  }
  return continues;
}

std::optional<SegmentCache::Place> AttemptHost::open_file(const char* bytes) {
  const std::lock_guard lock{mutex_};
  attempt_.select();
  return attempt_.open_file(bytes);
}

void AttemptHost::refuse_calls() {
  refusal_ =
      "a forked child cannot make this call; it can read inputs and fill buffers that exist, and "
      "must leave the rest to the function";
}

void AttemptHost::end_child(sakia_status status) const {
  if (status == SAKIA_OK) end_forked_child({});
  end_forked_child(cause_.empty() ? "it gave no cause" : cause_);
}

sakia_status AttemptHost::send(sakia_host* host, sakia_bytes bucket, const sakia_object* object,
                               int persist, std::int64_t delay) {
  return guarded(host, [&](Attempt& attempt) {
    attempt.send(from_abi(bucket), *object, persist != 0, Duration{delay});
  });
}

template <auto Find>
sakia_status AttemptHost::look_up(sakia_host* host, sakia_bytes bucket, sakia_bytes key,
                                  sakia_object* found) {
  return guarded(host, [&](Attempt& attempt) {
    const auto object = (attempt.*Find)(from_abi(bucket), from_abi(key));
    if (object) *found = *object;
    return object.has_value();
  });
}

std::string_view AttemptHost::text(sakia_text which) {
  const std::lock_guard lock{mutex_};
  if (which == SAKIA_REQUEST_ID) return attempt_.request_id();
  if (which == SAKIA_INVOCATION_ID) return attempt_.invocation_id();
  if (which == SAKIA_FUNCTION_NAME) return attempt_.function_name();
  if (which == SAKIA_CONSTANTS) return attempt_.constants();
  return refusal_ ? std::string_view{*refusal_} : "";
}

const sakia_calls AttemptHost::calls{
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
            *list = read_text(attempt, of(host).mutex_, *file, passes_binary != 0);
          });
        },
    .call =
        [](sakia_host* host, const sakia_child* child, const sakia_object* input) {
          return guarded(host, [&](Attempt& attempt) { attempt.call(*child, *input); });
        },
    .publish =
        [](sakia_host* host, const sakia_object* object) {
          Duration pause{};
          const sakia_status status =
              guarded(host, [&](Attempt& attempt) { pause = attempt.publish(*object); });
          std::this_thread::sleep_for(pause);  // With no lock, so that other work can begin.
          return status;
        },
    .collection_scan =
        [](sakia_host* host, sakia_bytes collection, sakia_bytes prefix, const sakia_bytes* after,
           sakia_object* rows, size_t* count) {
          return guarded(host, [&](Attempt& attempt) {
            *count = attempt.scan(from_abi(collection), from_abi(prefix), after, {rows, *count});
          });
        },
    .collection_put_for =
        [](sakia_host* host, sakia_bytes collection, sakia_bytes key, const sakia_object* value,
           int64_t ttl) {
          return guarded(host, [&](Attempt& attempt) {
            attempt.write(from_abi(collection), from_abi(key), value, Duration{ttl});
          });
        },
};

}  // namespace sakia::impl
