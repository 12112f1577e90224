#include "executor/build/workflow_import.hpp"

#include <sakia/error.hpp>
#include "core/manifest.hpp"
#include "core/paths.hpp"
#include "core/scratch_folder.hpp"

#include <chrono>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

/// It covers the constructors of the code's globals too.
constexpr Duration describe_time = std::chrono::minutes{1};

void add_cpp_arguments(Subprocess& describer, const std::string& description,
                       const std::vector<std::filesystem::path>& libraries) {
  describer.arguments.insert(describer.arguments.end(),
                             {std::string{describer_argument}, description});
  for (const std::filesystem::path& library : libraries) {
    if (is_python(library) || is_javascript(library)) continue;
    describer.arguments.push_back(library);
    describer.inputs.push_back(library);
  }
}

void add_python_arguments(Subprocess& describer, const std::string& description,
                          const AppSpec& spec) {
  describer.arguments.insert(
      describer.arguments.end(),
      {std::string{python_describer_argument}, spec.python, spec.origin.at("python"),
       install_prefix() / "lib/sakia/python/sakia_start.py", description});
  for (const std::filesystem::path& source : spec.sources) {
    if (is_python(source)) describer.arguments.push_back(source);
  }
  // Executors build the graph again as they import the sources, and must get the same.
  for (const auto& [name, value] : spec.env) describer.variables.push_back(name + "=" + value);
}

}  // namespace

void import_workflow(AppSpec& spec, const CommandRunner& run) {
  if (!spec.lacks_workflow) return;
  AppSpec code = spec;
  code.functions = {{.name = "workflow"}};
  compile_sources_by(code, run);

  // A sandbox opens the inner folder to its own user, and the outer one keeps all others out.
  const ScratchFolder outer{"sakia-workflow"};
  Subprocess describer{
      .folder = spec.folder, .scratch = outer.path() / "scratch", .time_limit = describe_time};
  std::filesystem::create_directory(describer.scratch);
  const std::filesystem::path description = describer.scratch / "workflow.toml";
  describer.arguments = {install_prefix() / "lib/sakia/sakia-launcher"};
  if (is_python(spec.sources.back())) {
    add_python_arguments(describer, description, spec);
  } else {
    add_cpp_arguments(describer, description, code.functions.front().libraries);
  }

  CommandResult result = run(describer);
  while (result.output.ends_with('\n')) result.output.pop_back();
  const std::string subject = spec.origin.at("workflow") + "cannot get the workflow: ";
  if (result.failure.empty() && !std::filesystem::is_regular_file(description)) {
    result.failure = "exited before it had made one";
  }
  if (!result.failure.empty()) {
    throw UsageError{subject + "its code " + result.failure +
                     (result.output.empty() ? "" : "\n" + result.output)};
  }
  try {
    add_workflow(spec, description);
  } catch (const UsageError& error) {
    throw UsageError{subject + error.what()};
  }
}

AppSpec read_whole_app(const std::filesystem::path& app) {
  AppSpec spec = read_manifest(app);
  import_workflow(spec, run_command);
  return spec;
}

}  // namespace sakia::impl
