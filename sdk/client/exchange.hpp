// One HTTP call to a server, and what may come of it.
#pragma once

#include <sakia/time.hpp>
#include "sdk/client/json.hpp"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::remote {

class Upload;

/// A path under /v1, and its query.
class Target {
 public:
  Target(std::initializer_list<std::string_view> segments);

  /// Leaves out an empty value.
  Target& with(std::string_view name, std::string_view value);
  Target& with(std::string_view name, std::optional<Duration> value);
  /// These two, also an empty value.
  Target& with_any(std::string_view name, std::string_view value) {
    add(name, value);
    return *this;
  }
  Target& with_param(std::string_view name, std::string_view value);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void add(std::string_view name, std::string_view value);

  std::string text_;
};

/// Takes the body of an answer of 200 as it arrives. What it throws ends the call.
class BodySink {
 public:
  /// Before each try: the body comes from its start again.
  virtual void restart() = 0;
  virtual void take(std::string_view bytes) = 0;

 protected:
  ~BodySink() = default;
};

struct Exchange {
  std::string_view method;
  Target target;
  std::vector<std::string> headers{};
  Upload* upload = nullptr;  ///< If it is set, `body` is not used.
  std::string body{};        ///< It has no NUL byte.
  std::string body_type = "application/json";
  BodySink* sink = nullptr;
  Duration hold{};            ///< How long the server may take on purpose.
  bool is_repeatable = true;  ///< Whether it does no harm if it arrives twice.
};

struct Response {
  long status = 0;
  Json json;  ///< Null for no body, and for one that went to a sink.

  /// `json`, after an answer of 2xx. Otherwise it throws the server's words, as `UsageError` if the
  /// call was wrong and else as `Error`.
  Json checked() const;  // NOLINT(modernize-use-nodiscard): success may be all that matters
};

/// A try that failed in a way that time or another address may mend.
struct TransientFailure {
  enum class Kind {
    absent,       ///< Nothing listens at the address.
    unreachable,  ///< Nothing was sent, for another cause.
    hang_up,      ///< The call may have arrived.
    busy,         ///< This node said to come back.
    overloaded,   ///< So did the app, and any other address would say the same.
    // These two will not pass, but another address may do.
    unauthorised,
    unfit,
  };

  Kind kind = Kind::unreachable;
  std::string message;
  Duration pause{};            ///< That the server asked for.
  std::uint64_t received = 0;  ///< By the sink.
};

}  // namespace sakia::impl::remote
