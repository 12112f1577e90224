#pragma once

#include "executor/sandbox.hpp"
#include "executor/sandbox/settings.hpp"
#include "executor/sandbox/spec.hpp"

#include <filesystem>
#include <map>
#include <mutex>

namespace sakia::impl {

/// Linux's namespaces and seccomp, by way of `sakia-sandbox`. See docs/sandbox.md.
class NamespaceSandbox final : public Sandbox {
 public:
  /// Tries one. Throws `UsageError` if this machine forbids it.
  explicit NamespaceSandbox(SandboxSettings settings);

  void settle(AppSpec& app) const override;
  [[nodiscard]] CommandResult run(const AppSpec& app, const Subprocess& command) const override;
  [[nodiscard]] Launch launch(const Plan& plan, Setup& setup) const override;
  [[nodiscard]] int open_file(const AppSpec& app, const std::filesystem::path& path,
                              int flags) const override;
  [[nodiscard]] bool may_connect(const AppSpec& app, const sockaddr& address) const override;

 private:
  /// An interpreter that the server's `PATH` has.
  struct Runtime {
    std::string program;
    std::vector<std::filesystem::path> prefixes{};
  };

  /// With the system's folders, Sakia's own, and `more`.
  [[nodiscard]] SandboxSpec base_spec(const std::vector<std::filesystem::path>& more = {}) const;
  [[nodiscard]] static CommandResult run_in(const SandboxSpec& spec, Subprocess command);
  /// Makes the manifest's `key`, which is `name`, work inside. It adds what that needs to
  /// `folders`.
  void place_runtime(const AppSpec& app, const std::string& key, std::string& name,
                     std::vector<std::filesystem::path>& folders) const;
  [[nodiscard]] Runtime find_runtime(const std::string& name) const;

  const SandboxSettings settings_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Runtime> runtimes_;
};

}  // namespace sakia::impl
