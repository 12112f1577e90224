#include "net/etcd/gateway.hpp"

#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <curl/curl.h>

#include <array>
#include <utility>

namespace sakia::impl::etcd {
namespace {

constexpr std::size_t longest_message = 256 * limits::mib;
constexpr int poll_milliseconds = 50;

/// One request on its way.
class PendingRequest {
 public:
  PendingRequest(CurlHandle curl, CURLM* pool, const std::string& body, const std::string& token)
      : curl_{std::move(curl)}, pool_{pool} {
    // A member that is cut off from its leader then fails, where it would stay silent.
    for (const char* header : {"Grpc-Metadata-hasleader: true", "Expect:"}) add_header(header);
    if (!token.empty()) add_header("Authorization: " + token);
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl_.get(), CURLOPT_COPYPOSTFIELDS, body.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, reason_.data());
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &input_);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, &PendingRequest::gather);
    curl_multi_add_handle(pool_, curl_.get());
  }
  PendingRequest(const PendingRequest&) = delete;
  PendingRequest& operator=(const PendingRequest&) = delete;
  ~PendingRequest() { curl_multi_remove_handle(pool_, curl_.get()); }

  /// Does what needs no waiting, and gives the messages that have come whole.
  std::vector<std::string> advance() {
    const std::size_t seen = input_.size();
    int count = 0;
    curl_multi_perform(pool_, &count);
    if (const CURLMsg* end = curl_multi_info_read(pool_, &count)) status_ = end->data.result;
    if (status_ == CURLE_OK) input_ += '\n';
    std::vector<std::string> messages;
    if (input_.find('\n', seen) == std::string::npos) return messages;
    std::string_view whole{input_.data(), input_.rfind('\n') + 1};
    const std::size_t size = whole.size();
    while (!whole.empty()) {
      if (const auto line = take_until(whole, '\n'); !line.empty()) messages.emplace_back(line);
    }
    input_.erase(0, size);
    return messages;
  }

  /// Throws if it has ended badly.
  [[nodiscard]] bool has_ended() const {
    if (status_.value_or(CURLE_OK) == CURLE_OK) return status_.has_value();
    throw EtcdUnavailable{reason_[0] != 0 ? reason_.data() : curl_easy_strerror(*status_)};
  }

  void wait() { curl_multi_poll(pool_, nullptr, 0, poll_milliseconds, nullptr); }

 private:
  static std::size_t gather(char* bytes, std::size_t, std::size_t size, void* into) noexcept {
    auto& input = *static_cast<std::string*>(into);
    if (input.size() + size > longest_message) return 0;
    input.append(bytes, size);
    return size;
  }

  void add_header(const std::string& header) {
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }

  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  CurlHandle curl_;
  CURLM* pool_;
  std::string input_;
  std::optional<CURLcode> status_;
};

/// Takes a stream's wrapping off, and throws for an error.
Json open_message(const std::string& text) {
  Json message = Json::parse(text, nullptr, false);
  if (!message.is_object()) {
    throw EtcdUnavailable{"it answered " + one_line(head(text, 200))};
  }
  if (message.contains("result")) return std::move(message["result"]);
  if (message.contains("header")) return message;
  const Json& error = message["error"].is_object() ? message["error"] : message;
  const int code = error.value("code", error.value("grpc_code", 2));
  const std::string said = one_line(error.value("message", text));
  // Cancelled, unknown, too late, internal and unavailable.
  if (code == 1 || code == 2 || code == 4 || code == 13 || code == 14) throw EtcdUnavailable{said};
  throw Refusal{code, "etcd refuses a request: " + said};
}

bool asks_for_new_token(std::string_view said) {
  return said.ends_with("invalid auth token") || said.ends_with("user name is empty") ||
         said.ends_with("revision of auth store is old");
}

}  // namespace

Gateway::Gateway(EtcdSettings settings) : settings_{std::move(settings)} {
  if (settings_.endpoints.empty()) throw UsageError{"etcd needs at least one endpoint"};
  for (const std::string& address : settings_.endpoints) {
    make_curl_handle(address, "", settings_.access, settings_.answer_time);
  }
}

Json Gateway::call(const std::string& path, const Json& request) {
  std::string reasons;
  const std::size_t first = turn_;
  for (std::size_t turn = first; turn < first + settings_.endpoints.size(); ++turn) {
    try {
      Json answer;
      exchange_as_user({turn, path, request, [&](Json message) { answer = std::move(message); }});
      return answer;
    } catch (const EtcdUnavailable& error) {
      reasons += (reasons.empty() ? "" : "; ") + printable(endpoint(turn)) + ": " + error.what();
      give_up(turn);
    }
  }
  throw EtcdUnavailable{"cannot reach etcd at " + reasons};
}

void Gateway::stream(const std::string& path, const Json& request, Duration time,
                     const std::function<void(Json)>& take) {
  const std::size_t turn = turn_;
  try {
    exchange_as_user({turn, path, request, take, time});
  } catch (const EtcdUnavailable& error) {
    give_up(turn);
    throw EtcdUnavailable{"cannot reach etcd at " + printable(endpoint(turn)) + ": " +
                          error.what()};
  }
}

void Gateway::exchange_as_user(const Request& request) {
  if (settings_.access.user.empty()) return exchange(request, {});
  std::unique_lock lock{mutex_};
  const std::optional<std::string> known = token_;
  lock.unlock();
  try {
    if (known) return exchange(request, *known);
  } catch (const Error& error) {
    if (!asks_for_new_token(error.what())) throw;
  }
  exchange(request, log_in(request.turn));
}

std::string Gateway::log_in(std::size_t turn) {
  std::string token;
  try {
    const Json user{{"name", settings_.access.user}, {"password", settings_.access.password}};
    exchange({turn, "auth/authenticate", user,
              [&](const Json& answer) { token = answer.value("token", ""); }},
             {});
  } catch (const Refusal& refusal) {
    if (refusal.code != Refusal::failed_precondition) throw;  // That says that it has no users.
  }
  const std::lock_guard lock{mutex_};
  token_ = token;
  return token;
}

void Gateway::exchange(const Request& request, const std::string& token) {
  const Duration start = uptime();
  const bool is_stream = request.stream_time > Duration{};
  const Pool pool = borrow_pool();
  PendingRequest post{make_curl_handle(endpoint(request.turn), "/v3/" + request.path,
                                       settings_.access, settings_.answer_time),
                      pool.get(), request.body.dump(-1, ' ', false, Json::error_handler_t::replace),
                      token};
  for (bool has_answer = false;; post.wait()) {
    if (is_stopped_) throw EtcdUnavailable{"the client has stopped"};
    for (const std::string& message : post.advance()) {
      has_answer = true;
      request.take(open_message(message));
    }
    if (post.has_ended()) {
      if (has_answer && !is_stream) return;
      throw EtcdUnavailable{"it closed the connection"};
    }
    const Duration passed = uptime() - start;
    if (is_stream && has_answer) {
      if (passed >= request.stream_time || turn_ != request.turn) return;
    } else if (passed >= settings_.answer_time) {
      throw EtcdUnavailable{"no answer within " + format_duration(settings_.answer_time)};
    }
  }
}

void Gateway::give_up(std::size_t turn) { turn_.compare_exchange_strong(turn, turn + 1); }

Gateway::Pool Gateway::borrow_pool() {
  const std::lock_guard lock{mutex_};
  if (idle_pools_.empty()) {
    idle_pools_.emplace_back(curl_multi_init(), [](void* pool) { curl_multi_cleanup(pool); });
  }
  const CurlHandle::deleter_type close = idle_pools_.back().get_deleter();
  Pool pool{idle_pools_.back().release(), [this, close](void* used) {
              const std::lock_guard again{mutex_};
              idle_pools_.emplace_back(used, close);
            }};
  idle_pools_.pop_back();
  return pool;
}

const std::string& Gateway::endpoint(std::size_t turn) const {
  return settings_.endpoints[turn % settings_.endpoints.size()];
}

}  // namespace sakia::impl::etcd
