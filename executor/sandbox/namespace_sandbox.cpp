#include "executor/sandbox/namespace_sandbox.hpp"

#include "core/limits.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "executor/build/toolchain.hpp"
#include "executor/build/workflow_import.hpp"
#include "executor/process_start.hpp"
#include "executor/sandbox/connector_access.hpp"

#include <boost/algorithm/hex.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using View = SandboxSpec::View;

// Programs and libraries, and of /etc only what they need to load and to tell the time.
constexpr std::array system_paths{"/usr",
                                  "/bin",
                                  "/sbin",
                                  "/lib",
                                  "/lib64",
                                  "/etc/alternatives",
                                  "/etc/ld.so.cache",
                                  "/etc/ld.so.conf",
                                  "/etc/ld.so.conf.d",
                                  "/etc/localtime",
                                  "/etc/mime.types",
                                  "/etc/ssl/certs",
                                  "/etc/ssl/openssl.cnf",
                                  "/etc/fonts"};
constexpr std::array network_paths{"/etc/hosts", "/etc/nsswitch.conf", "/etc/services",
                                   "/etc/protocols"};
/// What an installation of Python or Node.js has under its prefix, which may be a home folder.
constexpr std::array runtime_parts{"bin", "lib", "lib64", "pyvenv.cfg", "ssl"};

fs::path supervisor_program() { return install_prefix() / "lib/sakia/sakia-sandbox"; }

std::vector<std::string> variables_for(const SandboxSpec& spec) {
  constexpr std::size_t piece_size = 64 * limits::kib;  // The kernel takes no long variable.
  const std::string text = boost::algorithm::hex(encode(spec));
  std::vector<std::string> variables;
  for (std::size_t at = 0; at < text.size(); at += piece_size) {
    variables.push_back(spec_variable + std::to_string(variables.size()) + "=" +
                        text.substr(at, piece_size));
  }
  return variables;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path rest = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !rest.empty() && *rest.begin() != "..";
}

bool is_in_system(const fs::path& path) {
  return std::ranges::any_of(system_paths, [&](const char* one) { return is_within(path, one); });
}

/// In a build folder, these are links to the sources.
std::vector<fs::path> own_paths() {
  const fs::path prefix = install_prefix();
  std::vector<fs::path> paths{prefix / "include", prefix / "lib"};
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator{prefix / "lib/sakia/python", absent}) {
    if (entry.is_symlink()) paths.push_back(entry.path());
  }
  return paths;
}

bool is_listed(const AppSpec& app, const std::set<std::string>& names) {
  return names.contains("*") || names.contains(app.name);
}

fs::path uplink_program(const AppSpec& app) {
  if (const auto program = find_program("slirp4netns")) return *program;
  throw UsageError{app.origin.at("network") + "the app asks for the network, and the server " +
                   "cannot find the program slirp4netns; install the package of that name"};
}

template <class T, class Format>
void settle_limit(const AppSpec& app, const std::string& key, std::optional<T>& asked, T most,
                  Format format) {
  asked = asked.value_or(most);
  if (*asked <= most) return;
  throw UsageError{app.origin.at("limits." + key) + "the app asks for " + key + " = " +
                   format(*asked) + ", and this server allows " + format(most) +
                   " (its setting sandbox." + key + ")"};
}

}  // namespace

NamespaceSandbox::NamespaceSandbox(SandboxSettings settings) : settings_{std::move(settings)} {
  SandboxSpec spec = base_spec();
  spec.arguments = {"/bin/true"};
  const CommandResult tried = run_in(spec, {{}, "/", "/tmp", limits::process_answer_time});
  if (tried.failure.empty()) return;
  const std::string cause = tried.output.substr(0, tried.output.find('\n'));
  throw UsageError{"this machine allows no sandbox: " + (cause.empty() ? tried.failure : cause) +
                   ". Allow user namespaces, or set SAKIA_SANDBOX=off to run deployed code with " +
                   "all the rights of the server"};
}

void NamespaceSandbox::settle(AppSpec& app) const {
  ServiceSpec& asked = app.service;
  if (asked.network && !is_listed(app, settings_.network)) {
    throw UsageError{app.origin.at("network") + "the app asks for the network, which this " +
                     "server does not allow it; add " + quote(app.name) +
                     " to the server's setting sandbox.network"};
  }
  settle_limit(app, "memory", asked.memory, settings_.memory, format_size);
  settle_limit(app, "cpu_time", asked.cpu_time, settings_.cpu_time, format_duration);
  settle_limit(app, "processes", asked.processes, settings_.processes,
               [](std::uint32_t count) { return std::to_string(count); });
  check_connectors(settings_, app);
}

int NamespaceSandbox::open_file(const AppSpec& app, const fs::path& path, int flags) const {
  return open_for_connector(settings_, app, path, flags);
}

bool NamespaceSandbox::may_connect(const AppSpec& app, const sockaddr& address) const {
  return app.service.network && (!is_local_address(address) || is_listed(app, settings_.loopback));
}

SandboxSpec NamespaceSandbox::base_spec(const std::vector<fs::path>& more) const {
  SandboxSpec spec{.memory = settings_.memory, .processes = settings_.processes};
  for (const char* path : system_paths) spec.views.push_back({path});
  for (const auto& paths : {own_paths(), more, settings_.read_only}) {
    for (const fs::path& path : paths) spec.views.push_back({path});
  }
  for (const fs::path& path : settings_.writable) spec.views.push_back({path, View::write});
  for (const fs::path& path : settings_.secrets) spec.views.push_back({path, View::hidden});
  return spec;
}

CommandResult NamespaceSandbox::run_in(const SandboxSpec& spec, Subprocess command) {
  command.arguments = {supervisor_program()};
  command.variables = variables_for(spec);
  return run_command(command);
}

CommandResult NamespaceSandbox::run(const AppSpec& app, const Subprocess& command) const {
  std::vector<std::string> arguments = command.arguments;
  std::vector<fs::path> folders;
  if (arguments.size() > 2 && arguments[1] == python_describer_argument) {
    place_runtime(app, "python", arguments[2], folders);
  }
  SandboxSpec spec = base_spec(folders);
  spec.arguments = std::move(arguments);
  spec.environment = command.variables;
  spec.folder = command.folder;
  spec.views.push_back({app.folder});
  for (const fs::path& input : command.inputs) spec.views.push_back({input});
  spec.views.push_back({command.scratch, View::write});
  // Its user may be another inside. Those outside cannot reach the folder.
  fs::permissions(command.scratch, fs::perms::all);
  const auto pass = [&](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only read
    if (value != nullptr) spec.environment.push_back(std::string{name} + "=" + value);
  };
  pass("PATH");
  std::ranges::for_each(compiler_variables, pass);

  CommandResult result = run_in(spec, command);
  // The server reads what it has left, and must not be led to other files.
  for (const auto& entry : fs::directory_iterator{command.scratch}) {
    if (fs::is_regular_file(entry.symlink_status())) continue;
    result.failure = "left " + quote(entry.path().filename().native()) + ", which is no plain file";
  }
  return result;
}

Launch NamespaceSandbox::launch(const Plan& plan, Setup& setup) const {
  const AppSpec& app = plan.spec;
  std::vector<fs::path> folders;
  if (app.service.network) folders.assign(network_paths.begin(), network_paths.end());
  const bool shares_network = app.service.network && is_listed(app, settings_.loopback);
  if (shares_network) folders.emplace_back("/etc/resolv.conf");
  place_runtime(app, "python", setup.python, folders);
  place_runtime(app, "node", setup.node, folders);
  setup.scratch_folder = "/dev/shm";

  SandboxSpec spec = base_spec(folders);
  spec.arguments = {install_prefix() / "lib/sakia/sakia-launcher", launcher_argument};
  for (const auto& [name, value] : app.env) spec.environment.push_back(name + "=" + value);
  spec.views.push_back({app.folder});
  std::set<fs::path> libraries;
  for (const FunctionSpec& function : app.functions) {
    libraries.insert(function.libraries.begin(), function.libraries.end());
  }
  for (const fs::path& library : libraries) {
    if (!is_within(library, app.folder)) spec.views.push_back({library});
  }
  spec.shares_network = shares_network;
  if (app.service.network && !shares_network) spec.uplink = uplink_program(app);
  spec.memory = app.service.memory.value();
  spec.processes = app.service.processes.value();
  spec.is_app = true;
  return {{supervisor_program()}, variables_for(spec)};
}

void NamespaceSandbox::place_runtime(const AppSpec& app, const std::string& key, std::string& name,
                                     std::vector<fs::path>& folders) const {
  if (name.empty()) return;
  const fs::path path = app.folder / name;
  if (std::error_code absent;
      name.find('/') == std::string::npos && !fs::is_directory(path, absent)) {
    const Runtime runtime = find_runtime(name);
    name = runtime.program;
    for (const fs::path& prefix : runtime.prefixes) {
      for (const char* part : runtime_parts) folders.push_back(prefix / part);
    }
    return;
  }
  // A manifest must not choose what its sandbox shows.
  const auto holds_it = [&](const fs::path& folder) { return is_within(path, folder); };
  if (holds_it(app.folder) || is_in_system(path) ||
      std::ranges::any_of(settings_.read_only, holds_it) ||
      std::ranges::any_of(settings_.writable, holds_it)) {
    return;
  }
  throw UsageError{app.origin.at(key) + quote(name) + " is outside the app's sandbox; add its " +
                   "folder to the server's setting sandbox.read_only"};
}

NamespaceSandbox::Runtime NamespaceSandbox::find_runtime(const std::string& name) const {
  const auto program = find_program(name);
  const bool is_python = name.starts_with("python");
  if (!program || !(is_python || name == "node" || name == "nodejs")) return {name};
  if (is_in_system(*program) && is_in_system(fs::canonical(*program))) return {*program};

  // It may be a script of a version manager, so it is asked where it really is.
  const std::lock_guard lock{mutex_};
  if (const auto known = runtimes_.find(name); known != runtimes_.end()) return known->second;
  Subprocess probe{
      {*program, "-p",
       R"(['', process.execPath, path.resolve(process.execPath, '../..'), ''].join('\0'))"},
      "/",
      fs::temp_directory_path(),
      limits::process_answer_time};
  if (is_python) {
    probe.arguments = {
        *program, "-I", "-c",
        R"(import sys; print('', sys.executable, sys.prefix, sys.base_prefix, '', sep='\0'))"};
  }
  const CommandResult said = run_command(probe);
  if (!said.failure.empty()) {
    throw UsageError{"cannot use " + quote(program->native()) + ": it " + said.failure};
  }
  std::string_view rest = said.output;
  rest = rest.substr(0, rest.rfind('\0'));
  take_until(rest, '\0');
  Runtime runtime{std::string{take_until(rest, '\0')}};
  while (!rest.empty()) runtime.prefixes.emplace_back(take_until(rest, '\0'));
  return runtimes_[name] = std::move(runtime);
}

}  // namespace sakia::impl
