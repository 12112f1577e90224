// All that a function needs. See docs/functions.md.
#pragma once

#include <sakia/abi.h>
#include <sakia/bucket.hpp>
#include <sakia/detail/option_text.hpp>
#include <sakia/detail/scan.hpp>
#include <sakia/error.hpp>
#include <sakia/object.hpp>
#include <sakia/time.hpp>
#include <sakia/value.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia {

namespace detail {
template <class Job>
class Stages;
class StepCall;
}  // namespace detail

/// When an event happened: a time point, or a duration or milliseconds since the Unix epoch.
/// Throws `Fatal` outside the years 1824 to 2115.
class EventTime {
 public:
  EventTime() = default;
  // NOLINTBEGIN(google-explicit-constructor): written as `.event_time = x`
  EventTime(std::int64_t milliseconds) : EventTime{std::chrono::milliseconds{milliseconds}} {}
  EventTime(std::optional<Time> time) : EventTime{time ? EventTime{*time} : EventTime{}} {}
  template <class Unit>
  EventTime(std::chrono::sys_time<Unit> time) : EventTime{time.time_since_epoch()} {}
  template <class Rep, class Period>
  EventTime(std::chrono::duration<Rep, Period> since_epoch) {
    // Half the range of `Time`, which leaves triggers room to add windows to it.
    constexpr std::chrono::duration<double> range = Duration::max() / 2;
    if (!(since_epoch < range && since_epoch > -range)) {
      throw Fatal{"event_time is out of range; a plain number counts milliseconds since 1970"};
    }
    nanoseconds_ = std::chrono::duration_cast<Duration>(since_epoch).count();
  }
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Context;

  std::int64_t nanoseconds_ = SAKIA_NO_EVENT_TIME;
};

/// How long an object takes to reach its bucket, or a row to expire: any `std::chrono` duration.
class Delay {
 public:
  Delay() = default;
  template <class Rep, class Period>
  // NOLINTNEXTLINE(google-explicit-constructor): written as `.delay = x`
  Delay(std::chrono::duration<Rep, Period> delay) {
    // One that would overflow, or is no number, stays out of range for `send` to refuse.
    constexpr std::chrono::duration<double> range = Duration::max() / 2;
    nanoseconds_ =
        delay < range && delay > -range ? std::chrono::duration_cast<Duration>(delay).count() : -1;
  }

 private:
  friend class Context;

  std::int64_t nanoseconds_ = 0;
};

struct SendOptions {
  detail::OptionText key{};
  detail::OptionText group{};
  EventTime event_time{};
  bool persist = false;  ///< Keeps the object for `Context::load`. Not for replies.
  Delay delay{};         ///< From the commit until it arrives; at most ten years. Not for replies.
};

struct ExpectOptions {
  std::optional<detail::OptionText> group{};  ///< Only objects of this group match.
};

struct PutOptions {
  /// From the commit until the row expires; at most ten years. Default: the collection's.
  std::optional<Delay> ttl{};
};

struct ScanOptions {
  std::optional<detail::OptionText> after{};  ///< It begins after this key.
  std::size_t limit = SIZE_MAX;               ///< Of the rows.
};

/// How a function starts a child request. With neither bucket, the child is on its own.
struct ChildOptions {
  detail::OptionText app{};         ///< One that the app names in `calls`. Default: this app.
  detail::OptionText reply_to{};    ///< The bucket that gets the child's result, as one object.
  detail::OptionText key{};         ///< Of the child's input, and of its result or error.
  detail::OptionText group{};       ///< The same.
  detail::OptionText on_failure{};  ///< The bucket that gets its error. Default: the parent fails.
};

/// Writable bytes in the store, with unspecified contents at first. Sending them makes them an
/// object; a buffer that is not sent is given back. It must not outlive its function's return.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer{std::move(other)}.swap(*this);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (handle_ != 0) calls_->discard(host_, handle_);
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

  /// Keeps the first `size` bytes. Throws `Fatal` if there are fewer.
  void shrink(std::size_t size) {
    if (size > bytes_.size()) {
      throw Fatal{"shrink(" + std::to_string(size) + ") would grow a buffer of " +
                  std::to_string(bytes_.size()) + " bytes"};
    }
    bytes_ = bytes_.first(size);
  }

 private:
  friend class Context;

  void swap(Buffer& other) noexcept {
    std::swap(calls_, other.calls_);
    std::swap(host_, other.host_);
    std::swap(bytes_, other.bytes_);
    std::swap(handle_, other.handle_);
  }

  const sakia_calls* calls_ = nullptr;
  sakia_host* host_ = nullptr;
  std::span<std::byte> bytes_;
  std::uint64_t handle_ = 0;
};

/// A function's view of its attempt. What it sends, writes, expects and replies takes effect when
/// it returns. Its threads may share the context until then.
class Context {
 public:
  /// What `send` and `reply` take: a `Buffer&&` or an `Object` (no copy), or text (copied).
  class Payload {
   public:
    // NOLINTBEGIN(google-explicit-constructor): these are the forms of one argument
    Payload(const Object& object) : bytes_{object.raw_.bytes}, handle_{object.raw_.handle} {}
    Payload(Buffer&& buffer)
        : bytes_{reinterpret_cast<const char*>(buffer.bytes_.data()), buffer.size()},
          handle_{std::exchange(buffer.handle_, 0)} {
      buffer.bytes_ = {};
    }
    template <std::convertible_to<std::string_view> Text>
    Payload(const Text& text) : bytes_{detail::to_abi(text)} {}
    Payload(const char* data, std::size_t size) : bytes_{data, size} {}
    Payload() = default;
    // NOLINTEND(google-explicit-constructor)

   private:
    friend class Context;

    sakia_bytes bytes_{};
    std::uint64_t handle_ = 0;
  };

  /// State that outlives requests. It must not outlive its function's return.
  class Collection {
   public:
    /// As of the attempt's start, but for its own writes. The bytes are not copied.
    [[nodiscard]] std::optional<Object> get(std::string_view key) const {
      return context_->find(&sakia_calls::collection_get, name_, key);
    }

    /// The rows whose keys start with `prefix`, in the order of their keys' bytes. Each is as from
    /// `get`.
    [[nodiscard]] std::vector<Object> scan(std::string_view prefix = {},
                                           const ScanOptions& options = {}) const {
      std::optional<sakia_bytes> after;
      if (options.after) after = detail::to_abi(std::string_view{*options.after});
      std::vector<sakia_object> rows;
      context_->check(detail::scan(context_->attempt_, detail::to_abi(name_),
                                   detail::to_abi(prefix), after, options.limit, rows));
      return {rows.begin(), rows.end()};
    }

    void put(std::string_view key, Payload payload, const PutOptions& options = {}) const {
      const sakia_object raw = describe(payload, {});
      if (!options.ttl) return write(key, &raw);
      context_->ask(&sakia_calls::collection_put_for, detail::to_abi(name_), detail::to_abi(key),
                    &raw, options.ttl->nanoseconds_);
    }

    template <class T>
    void put_value(std::string_view key, const T& value, const PutOptions& options = {}) const {
      put(key, encode(value), options);
    }

    void erase(std::string_view key) const { write(key, nullptr); }

   private:
    friend class Context;

    Collection(const Context& context, std::string_view name) : context_{&context}, name_{name} {}

    void write(std::string_view key, const sakia_object* value) const {
      context_->ask(&sakia_calls::collection_put, detail::to_abi(name_), detail::to_abi(key),
                    value);
    }

    const Context* context_;
    std::string name_;
  };

  explicit Context(const sakia_attempt& attempt) : attempt_{attempt} {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] std::span<const Object> inputs() const {
    static_assert(sizeof(Object) == sizeof(sakia_object));
    return {reinterpret_cast<const Object*>(attempt_.inputs), attempt_.input_count};
  }

  /// The first input. Throws `Fatal` if there is none.
  [[nodiscard]] const Object& input() const {
    if (attempt_.input_count == 0) throw Fatal{"it called input(), but was given no inputs"};
    return inputs().front();
  }

  /// The text in a file, as UTF-8 with no byte-order mark. It is unpacked if the file is
  /// compressed, and an archive gives one text for each file in it, keyed `ARCHIVE/PATH`. Plain
  /// text is not copied. Throws `Fatal` if the file is damaged or binary, and the attempt cannot
  /// commit.
  [[nodiscard]] std::vector<Object> read_text(const Object& file) const {
    return read_text(file, false);
  }

  /// A parameter of the request.
  [[nodiscard]] std::optional<std::string_view> param(std::string_view name) const {
    sakia_bytes value{};
    if (!ask(&sakia_calls::param, detail::to_abi(name), &value)) return std::nullopt;
    return detail::from_abi(value);
  }

  [[nodiscard]] Buffer create(std::size_t size) {
    sakia_object raw{};
    ask(&sakia_calls::create, size, &raw);
    Buffer buffer;
    buffer.calls_ = attempt_.calls;
    buffer.host_ = attempt_.host;
    buffer.bytes_ = std::as_writable_bytes(std::span{const_cast<char*>(raw.bytes.data), size});
    buffer.handle_ = raw.handle;
    return buffer;
  }

  void send(std::string_view bucket, Payload payload, const SendOptions& options = {}) {
    const sakia_object raw = describe(payload, options);
    ask(&sakia_calls::send_later, detail::to_abi(bucket), &raw, static_cast<int>(options.persist),
        options.delay.nanoseconds_);
  }

  template <class T>
  void send_value(std::string_view bucket, const T& value, const SendOptions& options = {}) {
    send(bucket, encode(value), options);
  }

  /// Tells the bucket's event-time triggers that an event of that time has been seen, and gives
  /// them no object. So their watermarks move on while a filter lets nothing through.
  void advance(std::string_view bucket, EventTime time) {
    send(bucket, {}, {.key = SAKIA_ADVANCE_KEY, .event_time = time});
  }

  /// Adds to the request's result, which is all its replies joined in the order of their keys.
  void reply(Payload payload, const SendOptions& options = {}) {
    if (options.persist) throw Fatal{"a reply cannot persist; send it to a bucket as well"};
    if (options.delay.nanoseconds_ != 0) {
      throw Fatal{"a reply cannot have a delay; send it to a bucket whose function replies"};
    }
    const sakia_object raw = describe(payload, options);
    ask(&sakia_calls::reply, &raw);
  }

  template <class T>
  void reply_value(const T& value, const SendOptions& options = {}) {
    reply(encode(value), options);
  }

  /// Starts a child request at the function `entry` when this attempt commits. It does not wait.
  void call(std::string_view entry, Payload payload, const ChildOptions& options = {}) {
    const sakia_child child{detail::to_abi(entry), detail::to_abi(options.app),
                            detail::to_abi(options.reply_to), detail::to_abi(options.on_failure)};
    const sakia_object raw{detail::to_abi(options.key), detail::to_abi(options.group),
                           payload.bytes_, SAKIA_NO_EVENT_TIME, payload.handle_};
    ask(&sakia_calls::call, &child, &raw);
  }

  template <class T>
  void call_value(std::string_view entry, const T& value, const ChildOptions& options = {}) {
    call(entry, encode(value), options);
  }

  /// Gives those who follow the request a partial result, at once. It is no part of the result.
  void publish(Payload payload) {
    const sakia_object raw = describe(payload, {});
    ask(&sakia_calls::publish, &raw);
  }

  /// Tells the bucket's `dynamic_join` to fire once, on `count` objects.
  void expect(std::string_view bucket, std::size_t count, const ExpectOptions& options = {}) {
    expect(bucket, count, nullptr, options);
  }

  /// Tells the bucket's `dynamic_join` to fire once, on one object for each of `keys`.
  void expect(std::string_view bucket, const std::vector<std::string>& keys,
              const ExpectOptions& options = {}) {
    std::vector<sakia_bytes> views(keys.size());
    std::transform(keys.begin(), keys.end(), views.begin(), detail::to_abi);
    expect(bucket, views.size(), views.data(), options);
  }

  /// The request's latest object with that key, in a bucket that has no trigger.
  [[nodiscard]] std::optional<Object> get(std::string_view bucket, std::string_view key) const {
    return find(&sakia_calls::get, bucket, key);
  }

  /// The app's latest object with that key that any request sent with `.persist`.
  [[nodiscard]] std::optional<Object> load(std::string_view bucket, std::string_view key) const {
    return find(&sakia_calls::load, bucket, key);
  }

  /// One that the function names in `reads` or `writes`.
  [[nodiscard]] Collection collection(std::string_view name) const { return {*this, name}; }

  // The same calls on a typed bucket, with values in place of bytes.
  template <class T>
  void send(Bucket<T> bucket, const std::type_identity_t<T>& value,
            const SendOptions& options = {}) {
    send_value(bucket.name(), value, options);
  }
  template <class T>
  void expect(Bucket<T> bucket, std::size_t count, const ExpectOptions& options = {}) {
    expect(bucket.name(), count, options);
  }
  template <class T>
  void expect(Bucket<T> bucket, const std::vector<std::string>& keys,
              const ExpectOptions& options = {}) {
    expect(bucket.name(), keys, options);
  }
  template <class T>
  [[nodiscard]] std::optional<T> get(Bucket<T> bucket, std::string_view key) const {
    return value_of<T>(get(bucket.name(), key));
  }
  template <class T>
  [[nodiscard]] std::optional<T> load(Bucket<T> bucket, std::string_view key) const {
    return value_of<T>(load(bucket.name(), key));
  }

  /// 1 for the first attempt.
  [[nodiscard]] int attempt() const { return static_cast<int>(attempt_.number); }
  [[nodiscard]] std::string_view request_id() const { return text(SAKIA_REQUEST_ID); }
  [[nodiscard]] std::string_view invocation_id() const { return text(SAKIA_INVOCATION_ID); }
  /// The function's name in its app, for code that serves under several.
  [[nodiscard]] std::string_view function_name() const { return text(SAKIA_FUNCTION_NAME); }
  /// The bytes that its `Workflow` gave it with `constants`.
  [[nodiscard]] std::string_view constants() const { return text(SAKIA_CONSTANTS); }
  /// True once the attempt no longer matters.
  [[nodiscard]] bool cancelled() const { return attempt_.calls->cancelled(attempt_.host) != 0; }

 private:
  template <class Job>
  friend class detail::Stages;
  friend class detail::StepCall;

  [[nodiscard]] std::vector<Object> read_text(const Object& file, bool passes_binary) const {
    sakia_object list{};
    ask(&sakia_calls::read_text, &file.raw_, static_cast<int>(passes_binary), &list);
    const auto* first = reinterpret_cast<const sakia_object*>(list.bytes.data);
    std::vector<Object> texts(first, first + list.bytes.size / sizeof(sakia_object));
    attempt_.calls->discard(attempt_.host, list.handle);
    return texts;
  }

  /// Returns false if a look-up found nothing.
  template <class Call, class... Args>
  bool ask(Call sakia_calls::*which, Args... args) const {
    const sakia_status status = (attempt_.calls->*which)(attempt_.host, args...);
    check(status);
    return status == SAKIA_OK;
  }

  void check(sakia_status status) const {
    if (status == SAKIA_FATAL) throw Fatal{std::string{text(SAKIA_LAST_ERROR)}};
  }

  [[nodiscard]] std::string_view text(sakia_text which) const {
    return detail::from_abi(attempt_.calls->text(attempt_.host, which));
  }

  [[nodiscard]] std::optional<Object> find(decltype(&sakia_calls::get) which,
                                           std::string_view bucket, std::string_view key) const {
    sakia_object raw{};
    if (!ask(which, detail::to_abi(bucket), detail::to_abi(key), &raw)) return std::nullopt;
    return Object{raw};
  }

  void expect(std::string_view bucket, std::size_t count, const sakia_bytes* keys,
              const ExpectOptions& options) {
    const sakia_bytes group = detail::to_abi(options.group ? std::string_view{*options.group} : "");
    ask(&sakia_calls::expect, detail::to_abi(bucket), count, keys,
        options.group ? &group : nullptr);
  }

  template <class T>
  static std::optional<T> value_of(const std::optional<Object>& object) {
    if (!object) return std::nullopt;
    return object->as<T>();
  }

  static sakia_object describe(Payload payload, const SendOptions& options) {
    return {detail::to_abi(options.key), detail::to_abi(options.group), payload.bytes_,
            options.event_time.nanoseconds_, payload.handle_};
  }

  const sakia_attempt& attempt_;
};

// Hidden, so that each shared library and program lists its own functions alone.
#pragma GCC visibility push(hidden)
namespace detail {

inline constinit sakia_module this_module{SAKIA_ABI_VERSION, sizeof(sakia_calls), nullptr};

/// Adds an entry point to `this_module`. Has static storage, and so has `name`.
class Registration {
 public:
  Registration(const char* name, sakia_status (*run)(const sakia_attempt*)) noexcept
      : entry_{name, run, this_module.entries} {
    this_module.entries = &entry_;
  }

 private:
  sakia_entry entry_;
};

/// Runs `Body` and keeps its exceptions on this side of the C interface.
template <void (*Body)(Context&)>
sakia_status enter(const sakia_attempt* attempt) noexcept {
  const auto fail = [&](sakia_status status, std::string_view cause) {
    attempt->calls->explain(attempt->host, to_abi(cause));
    return status;
  };
  try {
    Context context{*attempt};
    Body(context);
    return SAKIA_OK;
  } catch (const Fatal& error) {
    return fail(SAKIA_FATAL, error.what());
  } catch (const std::exception& error) {
    return fail(SAKIA_FAILED, error.what());
  } catch (...) {
    return fail(SAKIA_FAILED, "it threw something that is no std::exception");
  }
}

}  // namespace detail
#pragma GCC visibility pop

}  // namespace sakia

extern "C" SAKIA_API __attribute__((used)) inline const sakia_module* sakia_get_module() {
  return &sakia::detail::this_module;
}

#define SAKIA_DETAIL_ENTRY(body, name, ctx)                                                      \
  static void body(::sakia::Context&);                                                           \
  static const ::sakia::detail::Registration body##_registration{                                \
      name, &::sakia::detail::enter<&body>}; /* NOLINT(bugprone-macro-parentheses) */            \
  static void body([[maybe_unused]] ::sakia::Context& ctx) /* NOLINT(bugprone-macro-parentheses) \
                                                            */

/// Defines the function `name`; its body follows, with `ctx` as its `sakia::Context&`.
#define SAKIA_FUNCTION(name, ctx) SAKIA_DETAIL_ENTRY(sakia_function_##name, #name, ctx)

/// Defines code that runs before any function, mostly once for all executors. At most one in a
/// source file.
#define SAKIA_INIT() SAKIA_DETAIL_ENTRY(sakia_initialiser, nullptr, sakia_no_context)
