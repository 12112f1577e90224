#include "executor/build/compiler.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/machine.hpp"
#include "core/paths.hpp"
#include "core/subprocess.hpp"
#include "core/text.hpp"
#include "executor/build/build_cache.hpp"
#include "executor/build/fingerprint.hpp"
#include "executor/build/javascript_sources.hpp"
#include "executor/build/toolchain.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <future>
#include <map>
#include <set>
#include <system_error>
#include <thread>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

using Paths = std::vector<fs::path>;

bool is_cpp(const fs::path& source) {
  const fs::path type = source.extension();
  return type == ".cpp" || type == ".cc" || type == ".cxx";
}

void check_sources(const Paths& sources, const Origin& origin) {
  for (const fs::path& source : sources) {
    const auto refuse = [&](const std::string& reason) {
      throw UsageError{origin.at("source") + "cannot use the source " + printable(source.native()) +
                       ": " + reason};
    };
    if (!is_cpp(source) && !is_python(source) && !is_javascript(source) &&
        !is_shared_library(source)) {
      refuse(
          "a source ends in .cpp, .cc, .cxx, .so, .py, .js or .mjs, and headers need no mention");
    }
    if (::access(source.c_str(), R_OK) != 0) refuse(std::generic_category().message(errno));
    if (!fs::is_regular_file(source)) refuse("it is not a regular file");
  }
}

/// Runs the steps that the cache has no product for. Thread-safe.
class Builder {
 public:
  Builder(const AppSpec& app, CommandRunner run)
      : folder_{app.folder}, toolchain_{app}, run_{std::move(run)} {}

  /// Gives a library for each list of sources.
  [[nodiscard]] Paths libraries_of(const std::vector<Paths>& lists) const {
    std::map<fs::path, std::size_t> positions;
    std::vector<BuildStep> compiles;
    for (const Paths& sources : lists) {
      for (const fs::path& source : sources) {
        if (!positions.emplace(source, compiles.size()).second) continue;
        compiles.push_back(toolchain_.compile(source));
      }
    }
    const Paths objects = products_of(compiles);
    std::vector<BuildStep> links;
    for (const Paths& sources : lists) {
      Paths own;
      for (const fs::path& source : sources) own.push_back(objects[positions[source]]);
      links.push_back(toolchain_.link(own));
    }
    return products_of(links);
  }

 private:
  using Stamps = std::map<std::string, std::optional<FileStamp>>;

  [[nodiscard]] Paths products_of(const std::vector<BuildStep>& steps) const {
    Paths products(steps.size());
    std::vector<std::size_t> missing;
    Inspector inspector{folder_};
    for (std::size_t i = 0; i < steps.size(); ++i) {
      products[i] = cache_.find(key_of(steps[i]), inspector).value_or("");
      if (products[i].empty()) missing.push_back(i);
    }
    if (missing.empty()) return products;

    std::atomic<std::size_t> next{0};
    const auto work = [&] {
      try {
        for (std::size_t i = next++; i < missing.size(); i = next++) {
          products[missing[i]] = build(steps[missing[i]]);
        }
      } catch (...) {
        next = missing.size();
        throw;
      }
    };
    std::vector<std::future<void>> workers(std::min(usable_cores(), missing.size()));
    // With no policy, work for which no thread can start is done on this one.
    for (auto& worker : workers) worker = std::async(work);
    for (auto& worker : workers) worker.get();
    cache_.trim(limits::compile_cache_size);
    return products;
  }

  [[nodiscard]] std::string key_of(const BuildStep& step) const {
    std::vector<std::string> facts = step.arguments;
    facts.push_back(toolchain_.identity());
    for (const std::string& input : step.inputs) facts.push_back(read_file(folder_ / input));
    return digest_of(facts);
  }

  /// Runs the step again if a file changed under it, since its product is then of neither state.
  [[nodiscard]] fs::path build(const BuildStep& step) const {
    constexpr int rounds = 4;
    Stamps last_round;
    for (int round = 0; round < rounds; ++round) {
      const std::string key = key_of(step);
      const BuildCache::Claim claim = cache_.claim(key);
      Inspector before{folder_};
      if (auto built_meanwhile = cache_.find(key, before)) return *built_meanwhile;

      const Time start = std::chrono::system_clock::now();
      std::this_thread::sleep_for(20ms);  // The clock that stamps files lags by up to a tick.
      run(step, claim.scratch());
      std::vector<Fingerprint> inputs;
      for (auto& path : step.paths_read(claim.scratch(), folder_)) inputs.push_back({path});
      inputs = Inspector{folder_}.refresh(inputs);
      if (held_still(inputs, start, last_round) && key == key_of(step)) {
        return claim.keep(step.product_in(claim.scratch()), std::move(inputs));
      }
    }
    throw Error{"cannot " + step.subject + ": its files keep changing; try again when they rest"};
  }

  /// Whether no file changed since `start`. One whose clock runs ahead counts as unchanged if it is
  /// as in `last_round`, which this updates.
  bool held_still(const std::vector<Fingerprint>& inputs, Time start, Stamps& last_round) const {
    bool still = true;
    for (const Fingerprint& input : inputs) {
      if (input.path.ends_with('/')) continue;
      const auto stamp = stamp_of(folder_ / input.path);
      const auto last = std::exchange(last_round[input.path], stamp);
      still = still && stamp && !input.digest.empty() && (stamp->changed < start || stamp == last);
    }
    return still;
  }

  void run(const BuildStep& step, const fs::path& scratch) const {
    log(LogLevel::info, "starting to " + step.subject);
    auto result =
        run_({step.command(scratch), folder_, scratch, limits::compile_time, step.objects});
    while (result.output.ends_with('\n')) result.output.pop_back();
    const std::string said = result.output.empty() ? "" : "\n" + result.output;
    if (result.failure.empty() && !stamp_of(step.product_in(scratch))) {
      result.failure = "wrote no code; see CXX and the app's \"flags\"";
    }
    if (!result.failure.empty()) {
      throw UsageError{"cannot " + step.subject + ": " + step.arguments.front() + " " +
                       result.failure + said};
    }
    if (!said.empty()) log(LogLevel::warn, "the compiler says:" + said);
  }

  fs::path folder_;
  Toolchain toolchain_;
  CommandRunner run_;
  BuildCache cache_{cache_folder()};
};

/// The C++ files among `sources`, each once.
Paths cpp_among(const Paths& sources) {
  Paths found;
  std::set<fs::path> seen;
  for (const fs::path& source : sources) {
    if (is_cpp(source) && seen.insert(source.lexically_normal()).second) found.push_back(source);
  }
  return found;
}

/// Maps each list of C++ sources to its library.
std::map<Paths, fs::path> build_all(const AppSpec& spec, const std::set<Paths>& wanted,
                                    const CommandRunner& run) {
  if (wanted.empty()) return {};
  const std::vector<Paths> lists{wanted.begin(), wanted.end()};
  try {
    const Paths libraries = Builder{spec, run}.libraries_of(lists);
    std::map<Paths, fs::path> built;
    for (std::size_t i = 0; i < lists.size(); ++i) built[lists[i]] = libraries[i];
    return built;
  } catch (const fs::filesystem_error& error) {
    throw Error{"cannot keep compiled code in " + cache_folder().string() + ": " +
                error.code().message() + "; set XDG_CACHE_HOME to a folder that you can write to"};
  }
}

}  // namespace

void compile_sources(AppSpec& spec) { compile_sources_by(spec, run_command); }

void compile_sources_by(AppSpec& spec, const CommandRunner& run) {
  const auto sources_of = [&spec](const FunctionSpec& function) -> const Paths& {
    return function.sources.empty() ? spec.sources : function.sources;
  };
  check_sources(spec.sources, spec.origin);
  std::set<Paths> wanted;
  for (const FunctionSpec& function : spec.functions) {
    check_sources(function.sources, function.origin);
    if (sources_of(function).empty()) {
      throw UsageError{function.origin.at("source") + "function " + quote(function.name) +
                       " has no code; give it or the app a \"source\""};
    }
    wanted.insert(cpp_among(sources_of(function)));
  }
  wanted.erase(Paths{});

  const auto built = build_all(spec, wanted, run);
  for (FunctionSpec& function : spec.functions) {
    const Paths& sources = sources_of(function);
    function.libraries.clear();
    const auto library = built.find(cpp_among(sources));
    if (library != built.end()) function.libraries.push_back(library->second);
    std::ranges::remove_copy_if(sources, std::back_inserter(function.libraries), is_cpp);
  }
  settle_languages(spec.functions);
}

std::filesystem::path compile_plugin(const std::filesystem::path& source) {
  AppSpec spec{.name = source.stem(), .folder = source.parent_path(), .sources = {source}};
  spec.compiler_flags = {"-Wl,-z,undefs"};  // It finds Sakia and CAF in the program that loads it.
  spec.functions.push_back({.name = "plug-in"});
  compile_sources(spec);
  return spec.functions.front().libraries.at(0);
}

std::shared_ptr<const Plan> build_plan(AppSpec spec, const TriggerResolver& resolver,
                                       const std::function<void(AppSpec&)>& compile) {
  // A wrong graph is reported before the compiler's seconds are spent.
  auto plan = std::make_shared<Plan>(make_plan(std::move(spec), resolver));
  for (const std::string& warning : plan->warnings) {
    log(LogLevel::warn, warning, {.app = plan->spec.name});
  }
  compile(plan->spec);
  for (std::size_t i = 0; i < plan->functions.size(); ++i) {
    plan->functions[i].spec = plan->spec.functions[i];
  }
  return plan;
}

}  // namespace sakia::impl
