// The runtime, embedded in your program. See docs/library.md.
#pragma once

#include <sakia/app.hpp>
#include <sakia/error.hpp>
#include <sakia/extensions.hpp>
#include <sakia/result.hpp>
#include <sakia/status.hpp>
#include <sakia/time.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace sakia {

class Workflow;

namespace impl {
class EmbeddedNode;
}
namespace testing {
class WorkflowRunner;
}

/// What a function has given to `Context::publish`. Its views are valid during the call that gives
/// it.
struct PartialResult {
  std::string_view request_id;
  std::string_view function;
  std::string_view invocation_id;
  int attempt = 1;
  /// If set, there are no bytes, and what that attempt has published does not count.
  bool is_reset = false;
  std::string_view bytes;
};

struct RuntimeOptions {
  std::size_t executors = 0;     ///< For each app. 0: the cores, at least 4.
  std::uint64_t store_size = 0;  ///< In bytes. 0: half the machine's memory.
  /// How many bytes a full store may move to disk. None: 64 GiB. 0 turns spilling off.
  std::optional<std::uint64_t> spill_quota{};
  /// For spilled and `.persist` objects. Empty: `$XDG_DATA_HOME/sakia` or `~/.local/share/sakia`.
  std::filesystem::path data_folder{};
  /// Gets a timeline of all attempts, which Perfetto opens. Complete once the runtime has gone.
  std::filesystem::path trace_file{};
  std::vector<std::filesystem::path> plugins{};  ///< Files with custom triggers and bucket actors.
  Extensions extensions{};                       ///< The same, from this program.
  /// Hears the partial results of all requests. It is called as a `ResultHandler` is.
  std::function<void(const PartialResult&)> on_publish{};
  /// The most threads that coordinate, which start as concurrent calls need them. 0: one for each
  /// four cores, rounded up.
  std::size_t shards = 0;
};

struct LoadOptions {
  /// Hears how each firing of a cross-request trigger ended. Without it, failures are logged.
  ResultHandler on_firing{};
};

/// A one-machine runtime with its own store and executor processes. Thread-safe.
class SAKIA_API Runtime {
 public:
  /// Throws `UsageError` for an option out of range, or a plug-in or trace file it cannot open.
  explicit Runtime(const RuntimeOptions& options = {});
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Waits for other threads to leave its apps' calls, cancels what still runs, and returns once
  /// its processes are gone. Not to be run by a `ResultHandler`.
  ~Runtime();

  /// Reads the `sakia.toml` in `folder`, compiles its sources and waits until they have
  /// initialised. The app lives as long as the runtime. Throws `UsageError` if it is invalid.
  [[nodiscard]] App load(const std::filesystem::path& folder, const LoadOptions& options = {});
  /// The same for a workflow, which is copied. It needs `sakia::init`.
  [[nodiscard]] App load(const Workflow& workflow, const LoadOptions& options = {});

  /// Does not block.
  [[nodiscard]] Status status() const;

 private:
  friend class testing::WorkflowRunner;

  Runtime(const RuntimeOptions& options, std::optional<Time> fake_time);

  std::shared_ptr<impl::EmbeddedNode> node_;
};

}  // namespace sakia
