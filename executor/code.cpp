#include "executor/code.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"
#include "executor/processes.hpp"
#include "executor/watched_calls.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <map>

namespace sakia::impl {

const sakia_module* load_library(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps it for each thread
  if (library == nullptr) throw Error{std::string{"cannot load the code: "} + ::dlerror()};
  using Getter = const sakia_module* (*)();
  const auto getter = reinterpret_cast<Getter>(::dlsym(library, "sakia_get_module"));
  // One without functions is still loaded, as the app may list a library that the others need.
  if (getter == nullptr) return nullptr;
  const sakia_module* module = getter();
  if (module->abi_version != SAKIA_ABI_VERSION) {
    throw Error{path + " was built for version " + std::to_string(module->abi_version) +
                " of Sakia's ABI, and this is version " + std::to_string(SAKIA_ABI_VERSION) +
                "; build it again with this release's headers"};
  }
  if (module->calls_size > sizeof(sakia_calls)) {
    throw Error{path + " was built for a newer Sakia, whose ABI has more calls; upgrade Sakia or " +
                "build it again with this release's headers"};
  }
  return module;
}

bool run_outside_attempt(const sakia_entry& entry, std::string& said) {
  sakia_calls calls{.size = sizeof(sakia_calls)};
  calls.explain = [](sakia_host* host, sakia_bytes text) {
    reinterpret_cast<std::string*>(host)->assign(text.data, text.size);
  };
  const sakia_attempt attempt{.calls = &calls, .host = reinterpret_cast<sakia_host*>(&said)};
  return entry.run(&attempt) == SAKIA_OK;
}

namespace {

/// In the order of their registration.
std::vector<const sakia_entry*> entries_of(const sakia_module* module) {
  std::vector<const sakia_entry*> entries;
  if (module == nullptr) return entries;
  for (const auto* entry = module->entries; entry != nullptr; entry = entry->next) {
    entries.push_back(entry);
  }
  std::reverse(entries.begin(), entries.end());
  return entries;
}

/// Null for one in JavaScript.
const sakia_entry* find_function(const FunctionSetup& function,
                                 const std::vector<const sakia_module*>& modules) {
  std::vector<std::string> names;
  const sakia_entry* found = nullptr;
  for (const sakia_module* module : modules) {
    for (const sakia_entry* entry : entries_of(module)) {
      if (entry->name == nullptr) continue;
      names.emplace_back(entry->name);
      if (function.symbol != entry->name || entry == found) continue;
      if (found != nullptr || function.in_javascript) {
        throw Error{function.origin + "the code defines the function " + quote(function.symbol) +
                    " twice; rename one, or give the function its own source"};
      }
      found = entry;
    }
  }
  if (found != nullptr || function.in_javascript) return found;
  const bool in_python = std::ranges::any_of(function.libraries, is_python);
  throw Error{function.origin + "the code has no function " + quote(function.symbol) +
              (in_python ? " (mark it with @sakia.function)" : " (define it with SAKIA_FUNCTION)") +
              suggest(function.symbol, names)};
}

}  // namespace

template <class Step>
void Code::run_watched(Step step) {
  // An interpreter draws some for itself, and so looks after its scripts' own.
  watched_calls.drew_random_bytes = false;
  step();
  drew_random_bytes_ = drew_random_bytes_ || watched_calls.drew_random_bytes;
  if (is_forked_child()) end_forked_child({});
}

Code::Code(const Setup& setup, const sakia_module* own_functions, Interpreter* interpreter)
    : interpreter_{interpreter} {
  std::map<std::string, const sakia_module*> libraries;
  for (const FunctionSetup& function : setup.functions) {
    std::vector<const sakia_module*> modules;
    if (function.libraries.empty()) modules.push_back(own_functions);
    for (const std::string& path : function.libraries) {
      if (is_javascript(path)) continue;
      if (!libraries.contains(path)) {
        if (is_python(path))
          libraries[path] = interpreter->load(path);
        else
          run_watched([&] { libraries[path] = load_library(path); });
      }
      modules.push_back(libraries[path]);
    }
    functions_.push_back(find_function(function, modules));
    for (const sakia_module* module : modules) {
      if (std::count(modules_.begin(), modules_.end(), module) == 0) modules_.push_back(module);
    }
  }
}

std::vector<FunctionIndex> Code::async_functions() const {
  std::vector<FunctionIndex> found;
  for (FunctionIndex function = 0; function < functions_.size(); ++function) {
    if (is_async(function)) found.push_back(function);
  }
  return found;
}

pid_t Code::fork() const { return interpreter_ != nullptr ? interpreter_->fork() : fork_bound(); }

std::optional<std::string> Code::initialise(bool will_fork) {
  std::string cause;
  for (const sakia_module* module : modules_) {
    for (const sakia_entry* entry : entries_of(module)) {
      if (entry->name != nullptr) continue;
      run_watched([&] {
        if (run_outside_attempt(*entry, cause)) return;
        if (is_forked_child()) end_forked_child("in SAKIA_INIT: " + cause);
        throw Error{"SAKIA_INIT failed: " + cause};
      });
    }
  }
  auto obstacle = interpreter_ != nullptr ? interpreter_->finish_loading(will_fork) : std::nullopt;
  if (!obstacle && drew_random_bytes_) return "takes random numbers from the system";
  return obstacle;
}

}  // namespace sakia::impl
