// The command lines of GCC and Clang.
#pragma once

#include "core/spec.hpp"

#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl {

/// One run of the compiler, in the app's folder. Paths are absolute or from that folder.
struct BuildStep {
  enum class Kind { compile, link };

  Kind kind = Kind::compile;
  std::string subject;                           ///< For messages.
  std::vector<std::string> arguments;            ///< Without those that name its outputs.
  std::vector<std::string> inputs;               ///< Those that are known before it runs.
  std::vector<std::filesystem::path> objects{};  ///< Those that it links.

  [[nodiscard]] std::filesystem::path product_in(const std::filesystem::path& scratch) const;
  /// All its arguments, for a run that writes into `scratch`.
  [[nodiscard]] std::vector<std::string> command(const std::filesystem::path& scratch) const;
  /// After such a run: the files that it read; then, each with a slash at its end, the folders
  /// where the app keeps headers, and the places of those that it asks for with `__has_include`.
  [[nodiscard]] std::vector<std::string> paths_read(const std::filesystem::path& scratch,
                                                    const std::filesystem::path& folder) const;
};

/// The compiler that `CXX` names, or `c++`, with an app's flags and libraries.
class Toolchain {
 public:
  /// Starts no process. Throws `UsageError` if there is no such compiler, or a flag is unusable.
  /// `app` must outlive it.
  explicit Toolchain(const AppSpec& app);

  /// Changes with the compiler's file, and with the variables that steer it.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  [[nodiscard]] BuildStep compile(const std::filesystem::path& source) const;
  [[nodiscard]] BuildStep link(const std::vector<std::filesystem::path>& objects) const;

 private:
  const AppSpec& app_;
  std::vector<std::string> driver_;  ///< The program and the options of every step.
  std::string identity_;
};

/// The variables that steer a compiler.
inline constexpr std::array compiler_variables{"CPATH",           "CPLUS_INCLUDE_PATH",
                                               "LIBRARY_PATH",    "COMPILER_PATH",
                                               "GCC_EXEC_PREFIX", "LD_RUN_PATH"};

/// By its name, such as `libx.so` or `libx.so.1`.
bool is_shared_library(const std::filesystem::path& path);

}  // namespace sakia::impl
