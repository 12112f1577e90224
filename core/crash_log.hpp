// Plug-ins run in the server's own process, so a crash in one ends it. This file in the data folder
// tells the next start which call that was, so that the call is not made again.
#pragma once

#include <sakia/error.hpp>
#include "core/ids.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Stands in for a call of a plug-in that has ended the server before.
class PluginCrashed : public UsageError {
 public:
  using UsageError::UsageError;
};

/// A process has at most one at a time, which `PluginCall` finds by itself. Thread-safe.
class CrashLog {
 public:
  /// Of the requests that one call can name.
  static constexpr std::size_t most_suspects = 256;

  /// Judges how the last run ended. All that it knows is forgotten once one of `plugins` has
  /// changed. Throws `Error`.
  CrashLog(const std::filesystem::path& file, std::span<const std::filesystem::path> plugins);
  CrashLog(const CrashLog&) = delete;
  ~CrashLog();

  [[nodiscard]] static bool is_open();

  /// The cause, if a plug-in has crashed on that request.
  [[nodiscard]] std::optional<std::string> cause_for(RequestId request) const;
  /// The request's failure is stored.
  void forget(RequestId request);

  struct Contents;

 private:
  friend class PluginCall;

  std::unique_ptr<Contents, void (*)(Contents*)> contents_;
  std::map<std::uint64_t, std::string> barred_;  ///< Causes by site. Constant once it is open.
  mutable std::mutex mutex_;
};

/// Lives while this thread runs a plug-in's code. It does nothing without a `CrashLog`.
class PluginCall {
 public:
  /// What the next start does, if the process is seen to crash in the call. If it only ends during
  /// the call, as by `SIGKILL`, that must happen twice in a row.
  enum class Remedy : std::uint32_t {
    bar_site,           ///< Calls with that `site` throw.
    bar_site_if_again,  ///< The same, after two crashes in a row.
    fail_request,       ///< The first of `requests` fails.
    fail_oldest,        ///< The same, and after another crash in a row, all of them do.
  };

  struct About {
    std::uint64_t site = 0;  ///< The same in each run for the same call.
    std::string_view code;   ///< For messages, such as `the trigger "quota"`.
    std::string_view doing;  ///< Such as "in on_timer".
    Remedy remedy = Remedy::bar_site;
    std::span<const RequestId> requests{};
  };

  /// Throws `PluginCrashed` if the site is barred.
  explicit PluginCall(const About& about);
  PluginCall(const PluginCall&) = delete;
  ~PluginCall();

 private:
  bool is_noted_ = false;
};

/// For a thread that runs one plug-in's code until it ends, and mostly waits in it. Only a crash on
/// that thread bars the site, and no kill does. Throws `PluginCrashed` if the site is barred.
void dedicate_thread(std::uint64_t site, std::string_view code);
/// For such a thread that goes on with other work.
void end_dedication();

/// A site within `outer`.
std::uint64_t site_of(std::string_view name, std::uint64_t outer = 0);

/// While it lives, it tells the triggers that this thread makes whom they work for.
class PluginCaller {
 public:
  using Request = std::function<std::optional<RequestId>()>;

  PluginCaller(std::string_view its_app, Request its_request);
  PluginCaller(const PluginCaller&) = delete;
  ~PluginCaller();

  /// Null if this thread has none.
  static const PluginCaller* current();

  const std::string_view app;
  const Request request;
};

}  // namespace sakia::impl
