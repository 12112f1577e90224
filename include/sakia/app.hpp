// Calling an app. See docs/library.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/result.hpp>
#include <sakia/time.hpp>
#include <sakia/trigger.hpp>
#include <sakia/value.hpp>

#include <concepts>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace sakia {

namespace impl {
class AppLink;
}

struct InputOptions {
  std::string key{};
  std::string group{};
  std::optional<Time> event_time{};
};

/// One input object of a request. Text converts to it.
class Input {
 public:
  // NOLINTBEGIN(google-explicit-constructor): written as `app.call("text")`
  Input(std::string text, InputOptions options = {})
      : source_{std::move(text)}, options_{std::move(options)} {}
  Input(std::string_view text, InputOptions options = {})
      : Input{std::string{text}, std::move(options)} {}
  Input(const char* text, InputOptions options = {})
      : Input{std::string{text}, std::move(options)} {}
  // NOLINTEND(google-explicit-constructor)

  /// `value` as msgpack.
  template <class T>
  static Input value(const T& value, InputOptions options = {}) {
    return {encode(value), std::move(options)};
  }

  /// Bytes that stay valid until `App::call` returns, which saves a copy.
  static Input view(std::string_view bytes, InputOptions options = {}) {
    return from(bytes, std::move(options));
  }
  /// A temporary would not stay valid, so the input takes it over.
  template <std::same_as<std::string> Text>
  static Input view(Text&& bytes, InputOptions options = {}) {
    return {std::forward<Text>(bytes), std::move(options)};
  }

  /// A file, or each file in and below a folder that is not hidden. Unless `options` has a key,
  /// that is the file's name or its path in the folder, with the folders above it if another input
  /// would have the same. A large file is mapped, not copied; if it changes, what uses it fails.
  static Input file(std::filesystem::path path, InputOptions options = {}) {
    return from(std::move(path), std::move(options));
  }

  /// What `App::call` reads from an open descriptor, to its end. The descriptor stays open.
  static Input descriptor(int fd, InputOptions options = {}) {
    return from(fd, std::move(options));
  }

 private:
  friend class impl::AppLink;

  using Source = std::variant<std::string, std::string_view, std::filesystem::path, int>;

  static Input from(Source source, InputOptions options) {
    Input input{"", std::move(options)};
    input.source_ = std::move(source);
    return input;
  }

  Source source_;
  InputOptions options_;
};

struct CallOptions {
  std::string entry{};                ///< The first function. Empty: the app's entry.
  Params params{};                    ///< For `Context::param`.
  std::optional<Duration> timeout{};  ///< The request ends as `timed_out` this long from now.
  ResultHandler on_result{};          ///< Called once, before the future is ready.
  /// On a server, a call that repeats it joins the first call. An embedded runtime ignores it.
  std::string idempotency_key{};
};

struct ReadOptions {
  bool follow = false;  ///< Whether to wait for further records at the end.
  Params params{};      ///< For `Context::param`, in each batch.
  std::optional<Duration> timeout{};
  /// Hears each batch that has replied or failed, in its source's order and on the calling thread.
  /// It may block, which slows the sources down. Without it, failures are logged.
  ResultHandler on_result{};
  /// Asked on the calling thread, at least every 50 ms. True ends the reading.
  std::function<bool()> should_stop{};
};

/// An app in an embedded runtime or on a server. Copies name the same app. Thread-safe. Once its
/// `Runtime` or `Client` has gone, its calls throw `Error`.
class SAKIA_API App {
 public:
  // NOLINTBEGIN(modernize-use-nodiscard): a request may be left to run

  /// Starts a request. Throws `UsageError` for an unknown entry or an input that cannot be read,
  /// and `Error` if the store is full or too many requests are active; `on_result` is then not
  /// called.
  Future call(std::span<const Input> inputs, const CallOptions& options = {}) const;
  Future call(std::initializer_list<Input> inputs = {}, const CallOptions& options = {}) const {
    return call(std::span{inputs.begin(), inputs.size()}, options);
  }
  Future call(const Input& input, const CallOptions& options = {}) const {
    return call(std::span{&input, 1}, options);
  }
  // NOLINTEND(modernize-use-nodiscard)

  /// Reads the app's sources from their start, and returns once their batches have ended. Follow it
  /// with `drain`. Returns false at once if there are none. Throws `Error` if one cannot be read,
  /// or at `timeout`, and `UsageError` for an app on a server, which reads its sources by itself.
  bool read_sources(const ReadOptions& options = {}) const;  // NOLINT(modernize-use-nodiscard)

  /// Waits until no request is left, open batches and windows have fired, and all handlers have
  /// returned. At `timeout`, what is left ends as `timed_out`. The app takes calls afterwards too.
  /// A server has other callers, so there it ends nothing, and throws `Error` at `timeout`.
  void drain(std::optional<Duration> timeout = {}) const;

 private:
  friend class Client;
  friend class Runtime;

  explicit App(std::shared_ptr<impl::AppLink> link) : link_{std::move(link)} {}

  std::shared_ptr<impl::AppLink> link_;
};

}  // namespace sakia
