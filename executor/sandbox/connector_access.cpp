#include "executor/sandbox/connector_access.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace sakia::impl {
namespace {

/// With no links, as far as it exists.
std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
  return error ? path.lexically_normal() : real;
}

bool lies_under(const std::filesystem::path& real, const std::vector<std::filesystem::path>& any) {
  return std::ranges::any_of(any, [&](const std::filesystem::path& folder) {
    const std::filesystem::path rest = real.lexically_relative(real_path(folder));
    return !rest.empty() && *rest.begin() != "..";
  });
}

/// Empty if it is allowed.
std::string path_refusal(const SandboxSettings& settings, const std::filesystem::path& real,
                         bool writes) {
  if (lies_under(real, settings.secrets)) return " is hidden from apps";
  if (lies_under(real, settings.writable)) return {};
  if (!writes && lies_under(real, settings.read_only)) return {};
  return std::string{" is outside the app's sandbox; add its folder to the server's setting "} +
         (writes ? "sandbox.writable" : "sandbox.read_only");
}

template <class Spec>
void check_connector(const SandboxSettings& settings, const AppSpec& app, const Spec& connector,
                     bool writes) {
  if (connector.kind == "kafka" && !app.service.network) {
    throw UsageError{connector.origin.at("kind") + "an app with Kafka needs network = true"};
  }
  const auto setting = connector.settings.values.find("path");
  if (connector.kind != "file" || setting == connector.settings.values.end()) return;
  const auto* path = std::get_if<std::string>(&setting->second);
  if (path == nullptr) return;
  const std::string refusal = path->starts_with('/')
                                  ? path_refusal(settings, real_path(*path), writes)
                                  : " must be an absolute path on a server";
  if (!refusal.empty()) throw UsageError{connector.origin.at("path") + quote(*path) + refusal};
}

bool is_local_ipv4(const void* bytes) {
  const std::uint8_t first = *static_cast<const std::uint8_t*>(bytes);
  return first == 127 || first == 0;
}

}  // namespace

void check_connectors(const SandboxSettings& settings, const AppSpec& app) {
  for (const SourceSpec& source : app.stream_sources) check_connector(settings, app, source, false);
  for (const SinkSpec& sink : app.sinks) check_connector(settings, app, sink, true);
}

int open_for_connector(const SandboxSettings& settings, const AppSpec& app,
                       const std::filesystem::path& path, int flags) {
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0;
  const std::filesystem::path real = real_path(path);
  if (writes || !lies_under(real, {app.folder})) {
    const std::string refusal = path_refusal(settings, real, writes);
    if (!refusal.empty()) throw UsageError{quote(path.native()) + refusal};
  }
  // An app may have put a link in its way since it was checked.
  const bool makes = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const open_how how{.flags = static_cast<unsigned>(flags),
                     .mode = makes ? 0666U : 0U,
                     .resolve = RESOLVE_NO_SYMLINKS};
  return static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, real.c_str(), &how, sizeof how));
}

bool is_local_address(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    return is_local_ipv4(&reinterpret_cast<const sockaddr_in&>(address).sin_addr);
  }
  if (address.sa_family != AF_INET6) return true;
  const in6_addr& ip = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  if (IN6_IS_ADDR_V4MAPPED(&ip)) return is_local_ipv4(&ip.s6_addr[12]);
  return IN6_IS_ADDR_LOOPBACK(&ip) || IN6_IS_ADDR_UNSPECIFIED(&ip);
}

}  // namespace sakia::impl
