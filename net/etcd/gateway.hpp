// Requests to etcd's JSON gateway.
#pragma once

#include "net/etcd/settings.hpp"

#include <nlohmann/json.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl::etcd {

using Json = nlohmann::json;

/// etcd has understood a request, and will not do it.
class Refusal : public Error {
 public:
  /// gRPC's codes.
  static constexpr int not_found = 5;
  static constexpr int failed_precondition = 9;

  Refusal(int status, const std::string& message) : Error{message}, code{status} {}

  int code;
};

/// Picks the endpoint, and keeps connections and the token. Thread-safe.
class Gateway {
 public:
  explicit Gateway(EtcdSettings settings);

  /// Tries each endpoint once, from the last that worked, so the request must be safe to repeat.
  /// Throws `Refusal` or `EtcdUnavailable`.
  Json call(const std::string& path, const Json& request);

  /// Gives `take` each message from one endpoint, until `time` has passed or another request has
  /// given that endpoint up. Throws as `call` does.
  void stream(const std::string& path, const Json& request, Duration time,
              const std::function<void(Json)>& take);

  /// Ends all requests within 50 ms, and fails later ones.
  void stop() { is_stopped_ = true; }

 private:
  /// A `CURLM`, which holds open connections. It goes back to the idle ones when it is dropped.
  using Pool = std::unique_ptr<void, std::function<void(void*)>>;
  struct Request {
    std::size_t turn;  ///< Names the endpoint.
    const std::string& path;
    const Json& body;
    const std::function<void(Json)>& take;
    Duration stream_time{};
  };

  void exchange_as_user(const Request& request);
  std::string log_in(std::size_t turn);
  void exchange(const Request& request, const std::string& token);
  void give_up(std::size_t turn);
  Pool borrow_pool();
  [[nodiscard]] const std::string& endpoint(std::size_t turn) const;

  const EtcdSettings settings_;
  std::atomic<std::size_t> turn_{0};  ///< Counts the endpoints that were given up.
  std::atomic<bool> is_stopped_{false};

  std::mutex mutex_;
  std::vector<CurlHandle> idle_pools_;
  std::optional<std::string> token_;  ///< Empty if etcd needs none.
};

}  // namespace sakia::impl::etcd
