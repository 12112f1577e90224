#include "sdk/client/watcher.hpp"

#include "core/clock.hpp"
#include "core/limits.hpp"
#include "sdk/client/result_poll.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl::remote {
namespace {

using namespace std::chrono_literals;

/// Turns are short enough for every request to have one in this time, within reason.
constexpr Duration round_time = 1s;
constexpr Duration shortest_turn = 20ms;

}  // namespace

struct Watcher::Poll {
  Poll(Watched subject, std::size_t where, Duration hold)
      : watched{std::move(subject)}, address{where}, result{watched.request, hold} {}

  Watched watched;
  std::size_t address;
  ResultPoll result;
  Transfer transfer;
};

Watcher::Watcher(Connection& connection)
    : connection_{connection},
      multi_{nullptr, curl_multi_cleanup},
      patience_{connection.patience()} {}

Watcher::~Watcher() { stop(); }

bool Watcher::watch(std::string request, std::string app, Handler handler) {
  const std::lock_guard lock{mutex_};
  if (is_stopping_) return false;
  if (!thread_.joinable()) {
    multi_.reset(curl_multi_init());
    if (!multi_) throw Error{"cannot start libcurl"};
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, long{limits::client_polls});
    thread_ = std::thread{&Watcher::run, this};
  }
  ++open_by_app_[app];
  queued_.push_back({std::move(request), std::move(app), std::move(handler)});
  curl_multi_wakeup(multi_.get());
  return true;
}

bool Watcher::await_handlers(const std::string& app, std::optional<Duration> limit) {
  std::unique_lock lock{mutex_};
  return has_ended_.wait_for(lock, std::min(limit.value_or(limits::duration), limits::duration),
                             [&] { return !open_by_app_.contains(app); });
}

void Watcher::stop() {
  {
    const std::lock_guard lock{mutex_};
    if (std::exchange(is_stopping_, true) || !thread_.joinable()) return;
    curl_multi_wakeup(multi_.get());
  }
  thread_.join();
}

void Watcher::run() {
  for (;;) {
    const Duration pause = paused_until_ - uptime();
    if (!start_polls(pause > 0s ? 0 : limits::client_polls)) break;
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    bool has_changed = false;
    while (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
      conclude(done->easy_handle, done->data.result);
      has_changed = true;
    }
    if (has_changed) continue;
    const Duration sleep = pause > 0s ? std::min<Duration>(pause + 1ms, 1h) : 1h;
    curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(sleep / 1ms), nullptr);
  }
  give_up_all("the sakia::Client has been destroyed");
}

bool Watcher::start_polls(std::size_t most) {
  for (;;) {
    std::unique_lock lock{mutex_};
    if (is_stopping_) return false;
    if (queued_.empty() || polls_.size() >= most) return true;
    const auto rounds = 1 + (queued_.size() + polls_.size() - 1) / limits::client_polls;
    const Duration turn = std::max(round_time / static_cast<Duration::rep>(rounds), shortest_turn);
    const Watched next = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    try {
      auto poll = std::make_unique<Poll>(next, connection_.pick(patience_), turn);
      connection_.prepare(poll->transfer, poll->address, poll->result.exchange());
      CURL* handle = poll->transfer.handle();
      polls_.emplace(handle, std::move(poll));
      curl_multi_add_handle(multi_.get(), handle);
    } catch (const std::exception& error) {
      give_up(next, error.what());
    }
  }
}

void Watcher::conclude(CURL* handle, CURLcode code) {
  curl_multi_remove_handle(multi_.get(), handle);
  const std::unique_ptr<Poll> poll = std::move(polls_.extract(handle).mapped());
  std::optional<Outcome> outcome;
  bool is_server_lost = false;
  try {
    auto tried = poll->transfer.conclude(code);
    const auto* failure = std::get_if<TransientFailure>(&tried);
    // If the next call throws. A strange answer may be about this request alone.
    is_server_lost = failure != nullptr && failure->kind != TransientFailure::Kind::unfit;
    const auto judged = connection_.judge(poll->address, std::move(tried), patience_);
    is_server_lost = false;
    if (const auto* response = std::get_if<Response>(&judged)) {
      patience_ = connection_.patience();
      outcome = poll->result.outcome(*response);
    } else {
      paused_until_ = uptime() + std::get<Duration>(judged);
    }
  } catch (const std::exception& error) {
    give_up(std::move(poll->watched), error.what());
    if (is_server_lost) give_up_all(error.what());
    return;
  }
  if (outcome) return end(std::move(poll->watched), std::move(*outcome));
  const std::lock_guard lock{mutex_};
  queued_.push_back(std::move(poll->watched));
}

void Watcher::end(Watched watched, Outcome outcome) {
  std::exchange(watched.handler, nullptr)(std::move(outcome));
  {
    const std::lock_guard lock{mutex_};
    if (--open_by_app_[watched.app] == 0) open_by_app_.erase(watched.app);
  }
  has_ended_.notify_all();
}

void Watcher::give_up(Watched watched, const std::string& cause) {
  Outcome outcome{.state = Outcome::State::failed,
                  .error = "how request " + watched.request + " ends is not known here, and it " +
                           "may go on (Client::find asks again): " + cause};
  end(std::move(watched), std::move(outcome));
}

void Watcher::give_up_all(const std::string& cause) {
  std::unique_lock lock{mutex_};
  std::deque<Watched> all = std::exchange(queued_, {});
  lock.unlock();
  for (auto& [handle, poll] : std::exchange(polls_, {})) {
    curl_multi_remove_handle(multi_.get(), handle);
    all.push_front(std::move(poll->watched));
  }
  patience_ = connection_.patience();
  for (Watched& watched : all) give_up(std::move(watched), cause);
}

}  // namespace sakia::impl::remote
