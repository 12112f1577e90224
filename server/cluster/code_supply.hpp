#pragma once

#include "actors/apps/code_cache.hpp"
#include "actors/remote/mesh/mesh.hpp"
#include "actors/service/service.hpp"
#include "net/async/thread_pool.hpp"
#include "net/etcd/view.hpp"

#include <atomic>
#include <mutex>
#include <set>
#include <string>

namespace sakia::impl {

/// Gets code onto a node: for other nodes' work when it is first needed, and for the apps that the
/// node is next in line for beforehand, so that a take-over compiles nothing. Thread-safe.
class CodeSupply {
 public:
  CodeSupply(Service& service, std::string node) : service_{service}, node_{std::move(node)} {}
  /// Waits for the work that has begun.
  ~CodeSupply() { is_stopping_ = true; }

  /// As a `CodeLoader`.
  void load(CodeName name, std::function<void(std::variant<LoadedCode, std::string>)> done);

  /// Prepares the apps that would come here if their owners went, and removes the code that no app
  /// has. It does not block.
  void see(const ClusterView& view);
  /// Whether `see` is worth calling again with the same view, for what could not be done.
  [[nodiscard]] bool has_work_left() const { return has_failed_ || service_.code().has_others(); }
  [[nodiscard]] bool is_preparing() const { return unprepared_ > 0; }
  /// Starts each app that another node serves and would hand over to this one, and stops it again.
  /// It blocks. Throws `Outage` if one does not start.
  void try_out(const ClusterView& view);

 private:
  std::variant<LoadedCode, std::string> load_now(const CodeName& name);
  void prepare(const CodeName& name);
  void tidy();

  Service& service_;
  const std::string node_;
  std::atomic<bool> is_stopping_{false};
  std::atomic<std::size_t> unprepared_{0};
  std::atomic<bool> is_tidying_{false};
  std::atomic<bool> has_failed_{false};  ///< To prepare a version, since the last `see`.

  std::mutex mutex_;
  std::vector<CodeName> deployed_;
  std::set<std::uint64_t> tried_;  ///< By their deployments.

  ThreadPool loaders_{4};
  ThreadPool preparer_{1};
};

}  // namespace sakia::impl
