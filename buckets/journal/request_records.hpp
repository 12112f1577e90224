// What is recorded of a request and its attempts. docs/http.md explains the fields.
#pragma once

#include "core/clock.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <optional>
#include <string>

namespace sakia::impl {

// The values of these two are stored. A `batch` is a source's, and a `record` one that it set
// aside.
enum class RequestKind : std::uint8_t { call, put, firing, tick, batch, record };
enum class RequestState : std::uint8_t { running, succeeded, failed, cancelled };

struct RequestSummary {
  RequestId id;
  std::string app;
  std::string version;
  RequestKind kind = RequestKind::call;
  std::string entry;  ///< The function, bucket or trigger.
  RequestState state = RequestState::running;
  bool is_timed_out = false;  ///< Its state is then `failed`.
  std::string error;
  bool is_durable = false;
  Time created_at;
  std::optional<Time> ended_at;
  std::optional<Time> deadline;
  std::optional<Time> expires_at;
  std::uint32_t retries = 0;
  bool is_retryable = false;
  std::optional<std::uint64_t> result_size;  ///< Once it has succeeded.
  std::uint64_t late_objects = 0;            ///< That it has failed for.
  std::uint64_t kept_size = 0;               ///< Above 0 while it is kept for those, or records.
  std::optional<RequestId> parent{};         ///< Of a child request.
};

struct ChildRecord {
  RequestId id;
  std::string app;
  std::string entry;
};

struct AttemptRecord {
  std::string function;
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;
  std::uint32_t attempt = 1;
  std::uint32_t executor = 0;
  Time started_at;
  Time ended_at;
  std::string error;  ///< Empty if it returned.
  std::string node;   ///< Where it ran. Empty outside a cluster, or if that is no longer known.
};

}  // namespace sakia::impl
