#include <sakia/client.hpp>

#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "sdk/client/connection.hpp"
#include "sdk/client/result_poll.hpp"
#include "sdk/client/routes.hpp"
#include "sdk/client/upload.hpp"
#include "sdk/client/watcher.hpp"
#include "sdk/runtime/app_link.hpp"
#include "sdk/runtime/call.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

namespace sakia {
namespace impl::remote {

/// What a client shares with its apps and futures.
class Session {
 public:
  explicit Session(const ClientOptions& options)
      : connection{options, {}, warn}, watcher{connection} {}

  Connection connection;
  Watcher watcher;
  std::atomic<bool> is_closed{false};

 private:
  static void warn(std::string_view message) { log(LogLevel::warn, one_line(message)); }
};

namespace {

/// When a wait with that limit ends, on the clock of `uptime`.
Duration deadline_after(std::optional<Duration> limit) {
  return uptime() + std::clamp(limit.value_or(limits::duration), Duration{}, limits::duration);
}

Duration hold_until(Duration deadline) {
  return std::clamp(deadline - uptime(), Duration{}, poll_time);
}

/// The watcher waits for one that has a handler. For others, whoever waits asks the server.
class RemoteCall final : public Call, public std::enable_shared_from_this<RemoteCall> {
 public:
  RemoteCall(std::shared_ptr<Session> session, std::string id, const ResultHandler& handler)
      : Call{handler},
        session_{std::move(session)},
        id_{std::move(id)},
        is_watched_{handler != nullptr},
        patience_{session_->connection.patience()} {}

  [[nodiscard]] std::string result_id() const override { return id_; }

  void cancel() const override {
    if (!Call::await(Duration::zero())) remote::cancel(session_->connection, id_);
  }

  void end(Outcome outcome) const {
    std::call_once(ended_, [&] { finish(shared_from_this(), std::move(outcome)); });
  }

 private:
  [[nodiscard]] bool await(std::optional<Duration> limit) const override {
    if (is_watched_) return Call::await(limit);
    const Duration deadline = deadline_after(limit);
    do {
      poll(deadline);
      if (Call::await(Duration::zero())) return true;
    } while (uptime() < deadline);
    return false;
  }

  void poll(Duration deadline) const {
    ResultPoll poll{id_, hold_until(deadline)};
    ReconnectPolicy patience = exchange_patience(session_->connection.patience());
    const auto tried = session_->connection.attempt(poll.exchange(), patience);
    if (const auto* response = std::get_if<Response>(&tried)) {
      if (auto outcome = poll.outcome(*response)) end(std::move(*outcome));
    } else {
      exchange_patience(patience);
      std::this_thread::sleep_for(std::min(std::get<Duration>(tried), deadline - uptime()));
    }
  }

  ReconnectPolicy exchange_patience(ReconnectPolicy next) const {
    const std::lock_guard lock{patience_mutex_};
    return std::exchange(patience_, next);
  }

  const std::shared_ptr<Session> session_;
  const std::string id_;
  const bool is_watched_;
  mutable std::once_flag ended_;
  mutable std::mutex patience_mutex_;
  mutable ReconnectPolicy
      patience_;  ///< It lasts through short waits, so that a loop of them ends too.
};

class RemoteApp final : public AppLink {
 public:
  RemoteApp(std::shared_ptr<Session> session, std::string name)
      : session_{std::move(session)}, name_{std::move(name)} {}

  [[nodiscard]] Future call(std::span<const Input> inputs,
                            const CallOptions& options) const override {
    require_client();
    Upload upload{inputs};
    const std::string id = submit(session_->connection, name_, upload, options);
    auto call = std::make_shared<RemoteCall>(session_, id, options.on_result);
    const auto end = [call](Outcome outcome) { call->end(std::move(outcome)); };
    if (options.on_result && !session_->watcher.watch(id, name_, end)) require_client();
    return Call::future_of(std::move(call));
  }

  void drain(std::optional<Duration> timeout) const override {
    require_client();
    Call::refuse_waiting_in_handler();
    const Duration deadline = deadline_after(timeout);
    for (;;) {
      const Duration hold = hold_until(deadline);
      const Response response =
          session_->connection.send({.method = "POST",
                                     .target = Target{"apps", name_, "drain"}.with("timeout", hold),
                                     .hold = hold});
      if (response.status != 504) {
        response.checked();
        if (session_->watcher.await_handlers(name_, deadline - uptime())) return;
      }
      if (uptime() < deadline) continue;
      throw Error{"the app " + quote(name_) + " has not drained within " +
                  format_duration(timeout.value_or(limits::duration)) + "; its requests go on"};
    }
  }

 private:
  void require_client() const {
    if (!session_->is_closed) return;
    throw Error{"the sakia::Client has been destroyed; keep it while you use its apps"};
  }

  std::shared_ptr<Session> session_;
  std::string name_;
};

}  // namespace
}  // namespace impl::remote

namespace remote = impl::remote;

Client::Client(const ClientOptions& options)
    : session_{std::make_shared<remote::Session>(options)} {}

Client::~Client() {
  session_->is_closed = true;
  session_->watcher.stop();
}

App Client::deploy(const std::filesystem::path& folder) {
  const remote::Json app = remote::deploy(session_->connection, folder);
  return App{std::make_shared<remote::RemoteApp>(session_, app["name"].text())};
}

App Client::app(const std::string& name) const {
  session_->connection.ask({.method = "GET", .target = {"apps", name}});
  return App{std::make_shared<remote::RemoteApp>(session_, name)};
}

Future Client::find(const std::string& request_id) const {
  session_->connection.ask({.method = "GET", .target = {"requests", request_id}});
  return impl::Call::future_of(std::make_shared<remote::RemoteCall>(session_, request_id, nullptr));
}

Status Client::status() const {
  const remote::Json status = session_->connection.ask({.method = "GET", .target = {"status"}});
  const remote::Json store = status["store"];
  const remote::Json invocations = status["invocations"];
  return {.store_size = store["size"].count(),
          .used_bytes = store["used_bytes"].count(),
          .spilled_bytes = store["spilled_bytes"].count(),
          .objects = store["objects"].count(),
          .active_requests = status["requests"]["active"].count(),
          .invocations_done = invocations["done"].count(),
          .invocations_queued = invocations["queued"].count(),
          .invocations_running = invocations["running"].count(),
          .failed_attempts = invocations["failed_attempts"].count()};
}

}  // namespace sakia
