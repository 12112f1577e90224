// HTTP calls, as their maker sees them.
#pragma once

#include <sakia/time.hpp>
#include "net/http/response_parser.hpp"
#include "net/listener.hpp"
#include "net/tls_context.hpp"

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A server to call. Calls share connections if its address and `server_name` are the same.
struct Upstream {
  Address address;  ///< In numbers, since looking a name up would block.
  std::optional<TlsContext> tls;
  std::string server_name;  ///< What its certificate must be for. Empty: anything.

  Duration connect_time = std::chrono::seconds{3};  ///< With the handshake of TLS.
  /// How long it may keep a call waiting with no byte moving.
  std::optional<Duration> silence;
  /// A connection breaks once the server's machine has acknowledged nothing for so long, or has
  /// taken none of a body. Otherwise the kernel waits for a quarter of an hour or more.
  std::optional<Duration> unreachable_after;
  /// A kept connection that has been idle for longer is replaced by a new one. A server may close
  /// an idle connection just as a request is on its way, and then nobody knows whether it ran.
  Duration most_idle_time = Duration::max();
  /// How long a body waits for `100 Continue`, before it is sent all the same. None: for good.
  std::optional<Duration> continue_time = std::chrono::seconds{1};
};

/// Its parts are written as they are.
struct CallHead {
  std::string_view method;
  std::string_view target;
  std::string_view host;    ///< Empty: the upstream's address.
  std::string_view fields;  ///< Whole lines, with none about the connection or the body's framing.
  std::optional<std::uint64_t> body_size = 0;  ///< With none, it is sent in chunks.
  bool expects_continue = false;
};

struct CallFailure {
  /// How much of the request the server may have got.
  enum class Sent { nothing, part, all };

  Sent sent = Sent::nothing;
  std::string text;
  bool is_late = false;     ///< A time limit has ended it.
  bool is_lasting = false;  ///< Another try would fare no better, or cost as much time again.
};

/// Hears of one call, on the client's thread, and never from within a call to `HttpCall`. It must
/// not throw. It may start and destroy calls, this one too.
class CallListener {
 public:
  /// The body may be written: first once the server wants it, and then whenever a full call has
  /// room again. Not for an empty body.
  virtual void on_room() {}
  /// A 1xx response other than `100 Continue`.
  virtual void on_interim(const ResponseHead& /*head*/) {}
  /// The final one. No more of the request is sent.
  virtual void on_head(const ResponseHead& head) = 0;
  virtual void on_body(std::string_view piece) = 0;
  /// While it is, no more is read from the server. `HttpCall::resume` has it asked again.
  [[nodiscard]] virtual bool is_full() const { return false; }

  // One of these comes last.
  virtual void on_end() = 0;
  virtual void on_failure(const CallFailure& failure) = 0;

 protected:
  ~CallListener() = default;
};

/// Destroying it before its end closes its connection. It must not outlive its client.
class HttpCall {
 public:
  /// Only after `on_room`. It takes any amount, but should get no more while it is full.
  virtual void write(std::string_view piece) = 0;
  virtual void end_body() = 0;
  [[nodiscard]] virtual bool is_full() const = 0;
  [[nodiscard]] virtual CallFailure::Sent sent() const = 0;
  virtual void resume() = 0;

  struct Release {
    void operator()(HttpCall* call) const { call->release(); }
  };

 protected:
  ~HttpCall() = default;
  virtual void release() = 0;
};

using CallPtr = std::unique_ptr<HttpCall, HttpCall::Release>;

}  // namespace sakia::impl
