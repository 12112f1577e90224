#include "server/log/server_log.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"

#include <spdlog/details/log_msg.h>
#include <spdlog/pattern_formatter.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

std::string cut(std::string_view message) {
  std::string kept{head(message, limits::log_message_size)};
  if (kept.size() < message.size()) kept += "... (cut)";
  return kept;
}

/// A name that cannot be taken for more than one field.
std::string plain_name(std::string_view name) {
  std::string shown = printable(name);
  const bool is_bare = shown == name && name.find_first_of(" =:") == std::string_view::npos;
  return is_bare ? shown : '"' + shown + '"';
}

std::string plain_fields(const LogLine& line) {
  std::string text{to_string(line.level)};
  if (!line.app.empty()) text += " app=" + plain_name(line.app);
  if (line.request) text += " request=" + to_string(*line.request);
  if (!line.function.empty()) text += " function=" + plain_name(line.function);
  return text + ": " + one_line(line.message);
}

std::string json_fields(const LogLine& line) {
  std::string text = R"("level":)" + json_string(to_string(line.level));
  if (!line.app.empty()) text += R"(,"app":)" + json_string(line.app);
  if (line.request) text += R"(,"request":)" + json_string(to_string(*line.request));
  if (!line.function.empty()) text += R"(,"function":)" + json_string(line.function);
  return text + R"(,"message":)" + json_string(line.message);
}

const char* pattern(LogFormat format) {
  return format == LogFormat::json ? R"({"time":"%Y-%m-%dT%T.%fZ",%v})" : "%Y-%m-%dT%T.%fZ %v";
}

/// Signals are for other threads, and a broken pipe must not end the server.
template <class Body>
std::thread thread_without_signals(Body body) {
  sigset_t all;
  sigset_t former;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &former);
  const auto restore = [](sigset_t* mask) { ::pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> until_started{&former};
  return start_thread(std::move(body));
}

}  // namespace

class ServerLog::Impl final : public LogTaker {
 public:
  explicit Impl(LogOptions options)
      : options_{options}, formatter_{pattern(options.format), spdlog::pattern_time_type::utc} {}

  void take(LogLevel level, std::string_view message, const LogContext& context) override {
    LogLine line{.time = std::chrono::system_clock::now(),
                 .level = level,
                 .app = std::string{context.app},
                 .request = context.request,
                 .function = std::string{context.function},
                 .message = cut(message)};
    const std::scoped_lock lock{mutex_};
    if (queue_.size() < limits::log_queue_size) {
      enqueue(line);
    } else {
      ++left_out_;
      ++unwritten_;
    }
    ring_.add(std::move(line));
    if (on_line_ && std::exchange(was_read_, false)) on_line_();
  }

  LogPage read(const LogQuery& query) {
    const std::scoped_lock lock{mutex_};
    was_read_ = true;
    return ring_.read(query);
  }

  void listen(std::function<void()> on_line) {
    const std::scoped_lock lock{mutex_};
    on_line_ = std::move(on_line);
  }

  std::uint64_t unwritten() {
    const std::scoped_lock lock{mutex_};
    return unwritten_;
  }

  /// The thread's body.
  void write_lines() {
    std::unique_lock lock{mutex_};
    while (true) {
      changed_.wait(lock, [&] { return !queue_.empty() || is_closing_; });
      if (queue_.empty()) break;
      if (left_out_ > 0) enqueue_gap();
      const std::string text = std::exchange(queue_, {});
      lock.unlock();
      const bool is_written = write(text);
      lock.lock();
      if (!is_written) unwritten_ += static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
    }
    has_closed_ = true;
    changed_.notify_all();
  }

  void close() override {
    std::unique_lock lock{mutex_};
    is_closing_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, 1s, [&] { return has_closed_; });
  }

 private:
  void enqueue(const LogLine& line) {
    const std::string fields =
        options_.format == LogFormat::json ? json_fields(line) : plain_fields(line);
    spdlog::memory_buf_t text;
    formatter_.format({line.time, {}, "", spdlog::level::info, fields}, text);
    if (queue_.empty()) changed_.notify_all();
    queue_.append(text.data(), text.size());
  }

  void enqueue_gap() {
    enqueue({.time = std::chrono::system_clock::now(),
             .level = LogLevel::warn,
             .message = std::to_string(std::exchange(left_out_, 0)) +
                        " lines are left out here, because standard error was read too slowly"});
  }

  [[nodiscard]] bool write(std::string_view text) const {
    try {
      write_all(options_.descriptor, text, "the log");
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  const LogOptions options_;
  std::mutex mutex_;  ///< Guards all below.
  std::condition_variable changed_;
  spdlog::pattern_formatter formatter_;
  std::string queue_;
  std::uint64_t left_out_ = 0;  ///< Since the queue became full.
  std::uint64_t unwritten_ = 0;
  LogRing ring_;
  std::function<void()> on_line_;
  bool was_read_ = true;
  bool is_closing_ = false;
  bool has_closed_ = false;
};

ServerLog::ServerLog(LogOptions options) : impl_{std::make_shared<Impl>(options)} {
  thread_without_signals([impl = impl_] { impl->write_lines(); }).detach();
  divert_log(impl_.get(), options.level);
}

ServerLog::~ServerLog() {
  divert_log(nullptr);
  impl_->listen({});
  impl_->close();
}

LogPage ServerLog::read(const LogQuery& query) { return impl_->read(query); }

void ServerLog::listen(std::function<void()> on_line) { impl_->listen(std::move(on_line)); }

std::uint64_t ServerLog::unwritten() const { return impl_->unwritten(); }

}  // namespace sakia::impl
