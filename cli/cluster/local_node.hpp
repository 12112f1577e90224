#pragma once

#include "cli/cluster/local/child.hpp"
#include "cli/cluster/local_folder.hpp"

#include <future>

namespace sakia::impl {

/// A `sakia serve` that `sakia cluster up` has started. Its log goes to this process's standard
/// error, with its name on each line.
class LocalNode {
 public:
  /// Throws `Error`.
  LocalNode(const LocalPlace& place, std::filesystem::path file, const ServerConfig& config);
  /// Kills it, and waits a moment for its last lines.
  ~LocalNode();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Child& process() const { return *process_; }

  /// Asks its /healthz, and waits briefly for the answer.
  [[nodiscard]] bool is_healthy() const;

 private:
  std::string name_;
  std::string url_;
  std::filesystem::path file_;
  std::unique_ptr<Child> process_;
  std::future<void> log_ended_;
};

}  // namespace sakia::impl
