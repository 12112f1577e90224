#include "triggers/plugin.hpp"

#include <sakia/error.hpp>
#include "core/crash_log.hpp"
#include "core/text.hpp"
#include "triggers/watched.hpp"

#include <dlfcn.h>

#include <exception>
#include <string>
#include <string_view>

namespace sakia::impl {

Extensions read_plugin(const std::filesystem::path& path, const PluginCompiler& compile) {
  const auto refusal = [&](const std::string& reason) {
    return UsageError{"cannot load the plug-in " + quote(path.native()) + ": " + reason};
  };
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  if (error) throw refusal(error.message());
  const bool compiled = path.extension() == ".so";
  if (!compiled && path.extension() != ".cpp") throw refusal("give a .cpp or a .so file");

  const std::filesystem::path code = compiled ? file : compile(file);
  const std::string name = "the plug-in " + quote(path.native());
  const PluginCall call{{site_of(file.native()), name, "as it loaded"}};
  // Never closed: triggers, and exceptions that they threw, may outlive any owner.
  void* library = dlopen(code.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw refusal(dlerror());
  const auto stamp = reinterpret_cast<const char* (*)()>(dlsym(library, "sakia_plugin_stamp"));
  const auto extend =
      reinterpret_cast<void (*)(Extensions&)>(dlsym(library, "sakia_plugin_extend"));
  if (stamp == nullptr || extend == nullptr) throw refusal("it has no SAKIA_PLUGIN block");
  if (std::string_view{stamp()} != detail::plugin_stamp) {
    throw refusal("it was built for " + printable(stamp()) + ", but this Sakia has " +
                  detail::plugin_stamp + "; build it again");
  }

  Extensions extensions;
  try {
    extend(extensions);
  } catch (const std::exception& thrown) {
    throw refusal(thrown.what());
  } catch (...) {
    throw refusal("it threw something that is no std::exception");
  }
  return CrashLog::is_open() ? watched(extensions) : extensions;
}

}  // namespace sakia::impl
