// What sources and sinks have in common. See docs/extending.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/settings.hpp>

#include <filesystem>
#include <string>
#include <string_view>

struct sockaddr;

namespace sakia {

/// What the node tells a source or a sink. It outlives them, and any thread may use it.
class SAKIA_API ConnectorContext {
 public:
  [[nodiscard]] virtual std::string app() const = 0;
  /// Unique among the app's sources, or its sinks. It stays the same across versions.
  [[nodiscard]] virtual std::string name() const = 0;
  /// Whether a source is to end once it has read what there is, as under `sakia run`.
  [[nodiscard]] virtual bool is_bounded() const = 0;

  /// One of the app's `secrets`. Throws `Error` if it is not listed or not set.
  [[nodiscard]] virtual std::string secret(std::string_view name) const = 0;
  /// Opens a file as `open` does, and returns its descriptor, or -1 with `errno`. Throws `Error` if
  /// the app may not use that path in that way. A relative path starts at the app's folder.
  [[nodiscard]] virtual int open_file(const std::filesystem::path& path, int flags) const = 0;
  /// Whether the app's functions could connect to that address.
  [[nodiscard]] virtual bool may_connect(const sockaddr& address) const = 0;

  virtual void warn(std::string_view text) const = 0;

 protected:
  ~ConnectorContext() = default;
};

}  // namespace sakia
