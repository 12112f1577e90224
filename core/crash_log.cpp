#include "core/crash_log.hpp"

#include "core/fd.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <vector>

namespace sakia::impl {

/// The file, which is mapped, so that what is written to it outlives the process at no cost.
struct CrashLog::Contents {
  static constexpr std::uint64_t current_format = 1;
  static constexpr std::size_t threads = 16;

  template <std::size_t size>
  struct Text {
    void set(std::string_view text) { bytes.at(text.copy(bytes.data(), size - 1)) = '\0'; }
    [[nodiscard]] std::string get() const { return {bytes.data(), ::strnlen(bytes.data(), size)}; }
    std::array<char, size> bytes;
  };

  /// A call that is under way, or else the last that was made here.
  struct Call {
    std::uint32_t is_running;
    std::int32_t signal;
    std::uint64_t serial;
    std::uint64_t site;
    PluginCall::Remedy remedy;
    std::uint32_t request_count;
    Text<256> code;
    Text<64> doing;
    std::array<RequestId, most_suspects> requests;
  };

  /// Of a site or of a request. It is unused while both are zero.
  struct Verdict {
    std::uint64_t site;
    RequestId request;
    Text<488> cause;
  };

  std::uint64_t format;
  std::uint64_t plugins;  ///< A hash of their paths, sizes and times.
  std::uint64_t last_serial;
  std::uint64_t verdict_count;  ///< Past the array's size, the oldest are overwritten.
  std::int64_t stray_signal;    ///< On a thread that was in no call.
  std::array<std::uint64_t, threads> last_suspects;
  std::array<Call, threads> calls;
  std::array<Verdict, 2 * most_suspects> verdicts;
};

namespace {

using CrashFile = CrashLog::Contents;
using Remedy = PluginCall::Remedy;

constexpr std::array fatal_signals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

std::atomic<CrashLog*> open_crash_log{nullptr};
std::atomic<CrashFile*> open_crash_file{nullptr};
std::array<struct sigaction, NSIG> earlier_handlers;
thread_local CrashFile::Call* running_call = nullptr;
thread_local const PluginCaller* plugin_caller = nullptr;
/// These two are set by `dedicate_thread`.
thread_local std::uint64_t dedicated_site = 0;
thread_local CrashFile::Text<256> dedicated_code;

/// Null if none is free. It is safe in a signal handler.
CrashFile::Call* begin_call(CrashFile& file, const PluginCall::About& about) {
  const auto call = std::ranges::find_if(file.calls, [](CrashFile::Call& one) {
    return std::atomic_ref{one.is_running}.exchange(1) == 0;
  });
  if (call == file.calls.end()) return nullptr;
  call->serial = ++std::atomic_ref{file.last_serial};
  call->site = about.site;
  call->remedy = about.remedy;
  call->code.set(about.code);
  call->doing.set(about.doing);
  call->request_count = std::min(about.requests.size(), call->requests.size());
  std::copy_n(about.requests.begin(), call->request_count, call->requests.begin());
  return &*call;
}

void note_fatal_signal(int signal) {
  CrashFile* file = open_crash_file;
  if (running_call == nullptr && dedicated_site != 0 && file != nullptr) {
    running_call = begin_call(*file, {dedicated_site, dedicated_code.bytes.data(), "as it ran"});
  }
  if (running_call != nullptr) {
    running_call->signal = signal;
  } else if (file != nullptr) {
    file->stray_signal = signal;
  }
  ::sigaction(signal, &earlier_handlers[signal], nullptr);
  ::raise(signal);
}

/// Lets the handler run on a thread whose own stack has overflowed.
class SignalStack {
 public:
  SignalStack() {
    const stack_t stack{.ss_sp = bytes_.data(), .ss_flags = 0, .ss_size = bytes_.size()};
    ::sigaltstack(&stack, &earlier_);
  }
  SignalStack(const SignalStack&) = delete;
  ~SignalStack() { ::sigaltstack(&earlier_, nullptr); }

 private:
  std::vector<char> bytes_ = std::vector<char>(std::size_t{64} << 10);
  stack_t earlier_{};
};

CrashFile* map_crash_file(const std::filesystem::path& path) {
  const std::string failure = "cannot keep " + quote(path.string());
  const Fd file =
      checked_fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), failure.c_str());
  if (errno = ::posix_fallocate(file.get(), 0, sizeof(CrashFile)); errno != 0) {
    throw_errno(failure);
  }
  void* bytes =
      ::mmap(nullptr, sizeof(CrashFile), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (bytes == MAP_FAILED) throw_errno(failure);
  return static_cast<CrashFile*>(bytes);
}

std::uint64_t hash_of_plugins(std::span<const std::filesystem::path> plugins) {
  std::uint64_t hash = 0;
  for (const std::filesystem::path& path : plugins) {
    std::error_code absent;  // Loading it gives the cause.
    const auto time = last_write_time(path, absent).time_since_epoch().count();
    hash = site_of(path.string(), hash + time + file_size(path, absent));
  }
  return hash;
}

/// The calls that may have ended the last run.
std::vector<const CrashFile::Call*> suspects_in(const CrashFile& file) {
  std::vector<const CrashFile::Call*> suspects;
  for (const CrashFile::Call& call : file.calls) {
    if (call.signal != 0) return {&call};
    if (call.is_running != 0) suspects.push_back(&call);
  }
  // A thread that the plug-in had started may have crashed on what it was last given.
  const auto& last = *std::ranges::max_element(file.calls, {}, &CrashFile::Call::serial);
  if (suspects.empty() && file.stray_signal != 0 && last.request_count > 0) return {&last};
  return suspects;
}

void add_verdict(CrashFile& file, std::uint64_t site, RequestId request, const std::string& cause) {
  CrashFile::Verdict& verdict = file.verdicts.at(file.verdict_count++ % file.verdicts.size());
  verdict.site = site;
  verdict.request = request;
  verdict.cause.set(cause);
}

void judge_call(CrashFile& file, const CrashFile::Call& call, bool is_repeat) {
  const int signal = call.signal != 0 ? call.signal : static_cast<int>(file.stray_signal);
  const char* name = ::sigabbrev_np(signal);
  const std::string cause = call.code.get() + " crashed the server " + call.doing.get() +
                            ", with " +
                            (name != nullptr ? "SIG" + std::string{name} : "an exit or a kill");
  const bool is_certain = call.signal != 0 && call.remedy != Remedy::bar_site_if_again;
  if (!is_certain && !is_repeat) return;
  log(LogLevel::error, "in the last run, " + cause);
  if (call.remedy == Remedy::bar_site || call.remedy == Remedy::bar_site_if_again) {
    return add_verdict(file, call.site, {},
                       cause + "; that is not tried again until a plug-in's file has changed");
  }
  const std::size_t most =
      call.remedy == Remedy::fail_oldest && is_repeat ? call.requests.size() : 1;
  for (std::size_t i = 0; i < std::min<std::size_t>(most, call.request_count); ++i) {
    add_verdict(file, 0, call.requests.at(i), cause + "; mend the plug-in, and retry the request");
  }
}

void judge_last_run(CrashFile& file) {
  decltype(file.last_suspects) keys{};
  std::size_t count = 0;
  for (const CrashFile::Call* call : suspects_in(file)) {
    const std::uint64_t key = call->remedy == Remedy::fail_request
                                  ? site_of(to_string(call->requests.front()), call->site)
                                  : call->site;
    judge_call(file, *call, std::ranges::count(file.last_suspects, key) > 0);
    keys.at(count++) = key;
  }
  file.last_suspects = keys;
  file.calls = {};
  file.stray_signal = 0;
}

}  // namespace

CrashLog::CrashLog(const std::filesystem::path& file,
                   std::span<const std::filesystem::path> plugins)
    : contents_{map_crash_file(file), [](Contents* mapped) { ::munmap(mapped, sizeof *mapped); }} {
  const std::uint64_t hash = hash_of_plugins(plugins);
  if (contents_->format != Contents::current_format || contents_->plugins != hash) {
    std::memset(static_cast<void*>(contents_.get()), 0, sizeof(Contents));
    contents_->format = Contents::current_format;
    contents_->plugins = hash;
  }
  judge_last_run(*contents_);
  for (const Contents::Verdict& verdict : contents_->verdicts) {
    if (verdict.site != 0) barred_[verdict.site] = verdict.cause.get();
  }
  open_crash_file = contents_.get();
  open_crash_log = this;
  struct sigaction action {};
  action.sa_handler = note_fatal_signal;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : fatal_signals) ::sigaction(signal, &action, &earlier_handlers[signal]);
}

CrashLog::~CrashLog() {
  for (const int signal : fatal_signals) ::sigaction(signal, &earlier_handlers[signal], nullptr);
  open_crash_log = nullptr;
  open_crash_file = nullptr;
}

bool CrashLog::is_open() { return open_crash_log != nullptr; }

std::optional<std::string> CrashLog::cause_for(RequestId request) const {
  const std::lock_guard lock{mutex_};
  const auto& all = contents_->verdicts;
  const auto used =
      std::span{all}.first(std::min<std::size_t>(contents_->verdict_count, all.size()));
  const auto found = std::ranges::find(used, request, &Contents::Verdict::request);
  return found == used.end() ? std::nullopt : std::optional{found->cause.get()};
}

void CrashLog::forget(RequestId request) {
  const std::lock_guard lock{mutex_};
  for (Contents::Verdict& verdict : contents_->verdicts) {
    if (verdict.request == request) verdict.request = {};
  }
}

PluginCall::PluginCall(const About& about) {
  const CrashLog* crash_log = open_crash_log;
  if (crash_log == nullptr) return;
  const auto barred = crash_log->barred_.find(about.site);
  if (barred != crash_log->barred_.end()) throw PluginCrashed{barred->second};
  if (running_call != nullptr) return;
  thread_local const SignalStack stack;
  running_call = begin_call(*crash_log->contents_, about);
  is_noted_ = running_call != nullptr;
}

PluginCall::~PluginCall() {
  if (is_noted_) std::atomic_ref{std::exchange(running_call, nullptr)->is_running} = 0;
}

void dedicate_thread(std::uint64_t site, std::string_view code) {
  const PluginCall call{{site, code, "as it began"}};
  dedicated_code.set(code);
  dedicated_site = site;
}

void end_dedication() { dedicated_site = 0; }

std::uint64_t site_of(std::string_view name, std::uint64_t outer) {
  return XXH64(name.empty() ? "" : name.data(), name.size(), outer);
}

PluginCaller::PluginCaller(std::string_view its_app, Request its_request)
    : app{its_app}, request{std::move(its_request)} {
  plugin_caller = this;
}

PluginCaller::~PluginCaller() { plugin_caller = nullptr; }

const PluginCaller* PluginCaller::current() { return plugin_caller; }

}  // namespace sakia::impl
